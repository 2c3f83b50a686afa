// The player. Where the browser cannot play a file, the thumbnails stand in for it.

class Player {
  #video = byId("player");
  #thumbnails = [];
  #seconds = 0;
  #stopAt = null;
  // The browser's time for the first frame, which is our time 0. Null until that frame is shown.
  #origin = null;
  #firstFrameRequest = 0;
  #onTime;

  constructor(onTime) {
    this.#onTime = onTime;
    const video = this.#video;
    video.onerror = () => this.#setMode("stills");
    // With a codec that it lacks, a browser plays the sound alone.
    video.onloadedmetadata = () => video.videoWidth || this.#setMode("stills");
    video.ontimeupdate = () => this.#follow();
    video.onplay = () => this.#followEveryFrame();
    video.onseeking = () => {
      const isByUser = Math.abs(video.currentTime - this.#origin - this.#seconds) > 0.01;
      if (isByUser) this.#stopAt = null;
    };
    byId("copy").onchange = ({ target }) => {
      if (target.files.length) this.#load(URL.createObjectURL(target.files[0]));
      target.value = "";
    };
  }

  open({ source, url, thumbnails }) {
    this.close();
    this.#thumbnails = thumbnails;
    byId("source").textContent = source;
    this.#setMode(source ? "stills" : "absent");
    this.seek(0);
    if (url) this.#load(url);
  }

  close() {
    this.#origin = null;
    this.#video.cancelVideoFrameCallback?.(this.#firstFrameRequest);
    URL.revokeObjectURL(this.#video.src);
    this.#video.removeAttribute("src");
    this.#video.load();
  }

  seek(seconds) {
    this.#stopAt = null;
    if (this.#origin !== null) this.#video.currentTime = this.#origin + seconds;
    this.#showTime(seconds);
  }

  play({ start, end }) {
    if (!this.#canPlay) return this.seek((start + end) / 2);
    this.seek(start);
    this.#stopAt = end;
    // A refusal is either a later click overtaking this one, or an error that `onerror` shows.
    this.#video.play().catch(() => {});
  }

  get #canPlay() {
    return byId("stage").dataset.mode === "video";
  }

  #load(url) {
    this.close();
    this.#setMode("video");
    this.#video.src = url;
    if (!this.#video.requestVideoFrameCallback) this.#origin = 0;
    this.#firstFrameRequest = this.#video.requestVideoFrameCallback?.((_, { mediaTime }) => {
      this.#origin = mediaTime;
      if (mediaTime + this.#seconds > 0) this.#video.currentTime = mediaTime + this.#seconds;
    });
  }

  #setMode(mode) {
    byId("stage").dataset.mode = mode;
    this.#video.pause();
    this.#showTime(this.#seconds);
  }

  #showTime(seconds) {
    this.#seconds = seconds;
    byId("still").hidden = this.#canPlay || !this.#thumbnails.length;
    if (!byId("still").hidden) byId("still").src = thumbnailAt(this.#thumbnails, seconds);
    this.#onTime(seconds);
  }

  #follow() {
    const video = this.#video;
    if (!this.#canPlay || this.#origin === null || video.seeking) return;
    const seconds = Math.max(0, video.currentTime - this.#origin);
    if (this.#stopAt !== null && seconds >= this.#stopAt) {
      this.#stopAt = null;
      video.pause();
    }
    this.#showTime(seconds);
  }

  // `timeupdate` comes only about four times a second.
  #followEveryFrame() {
    this.#follow();
    if (!this.#video.paused) requestAnimationFrame(() => this.#followEveryFrame());
  }
}
