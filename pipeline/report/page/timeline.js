// One video's ruler, filmstrip and a lane per class, all placed in fractions of its length.

const TICK_SECONDS = [0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
const TICK_SPACING_PX = 80;
const THUMBNAIL_PX = 76;
const MAX_ZOOM = 64;

class Timeline {
  #duration = 1;
  #thumbnails = [];
  #seconds = 0;
  #blocks = [];
  #onPlay;

  constructor({ onSeek, onPlay }) {
    this.#onPlay = onPlay;
    byId("tracks").onclick = (event) => {
      if (event.target.closest("button")) return;
      const { left, width } = byId("tracks").getBoundingClientRect();
      onSeek(((event.clientX - left) / width) * this.#duration);
    };
    byId("zoom").oninput = () => this.#layOut();
    addEventListener("resize", () => this.#layOut());
  }

  open(duration, segments, { curves, thumbnails, truth, ambiguous }) {
    this.#duration = duration;
    this.#thumbnails = thumbnails;
    this.#blocks = [];
    const lanes = lanesOf(segments, curves, truth ?? []);
    const unsure = ambiguous.map(([start, end]) => ({ start, end }));
    byId("video").classList.toggle("with-truth", truth !== null);
    byId("video").classList.toggle("with-thumbnails", thumbnails.length > 0);
    fill(byId("lane-names"), lanes.map(({ action }) => element("div", {}, chip(action))));
    fill(byId("lanes"), lanes.map((lane) => this.#lane(lane, unsure)));
    byId("zoom").value = 0;
    this.#layOut();
  }

  showThreshold() {
    for (const [block, segment] of this.#blocks) block.classList.toggle("faint", !isConfident(segment));
  }

  showTime(seconds) {
    this.#seconds = seconds;
    byId("playhead").style.left = percent(Math.min(1, seconds / this.#duration));
    const { scrollLeft, clientWidth } = byId("scroller");
    const x = byId("playhead").offsetLeft;
    if (x < scrollLeft || x > scrollLeft + clientWidth) this.#centre();
  }

  #centre() {
    const scroller = byId("scroller");
    const x = (this.#seconds / this.#duration) * byId("tracks").offsetWidth;
    scroller.scrollLeft = x - scroller.clientWidth / 2;
  }

  #layOut() {
    byId("tracks").style.width = percent(MAX_ZOOM ** byId("zoom").valueAsNumber);
    const width = byId("tracks").offsetWidth;
    const secondsPerPx = this.#duration / width;

    const step = TICK_SECONDS.find((seconds) => seconds >= TICK_SPACING_PX * secondsPerPx) ?? 86400;
    const ticks = [];
    for (let at = 0; at < this.#duration - (TICK_SPACING_PX / 2) * secondsPerPx; at += step) {
      const tick = element("span", {}, clock(at, step < 1 ? 1 : 0));
      ticks.push(placed(tick, { start: at, end: at + step }, this.#duration));
    }
    fill(byId("ruler"), ticks);

    const slots = this.#thumbnails.length && Math.round(width / THUMBNAIL_PX);
    const frames = Array.from({ length: slots }, (_, slot) => {
      const middle = ((slot + 0.5) / slots) * this.#duration;
      return element("img", { alt: "", src: thumbnailAt(this.#thumbnails, middle) });
    });
    fill(byId("filmstrip"), frames);
    this.#centre();
  }

  #lane({ action, curve, segments, truth }, unsure) {
    const lane = coloured(element("div", { className: "lane" }), action);
    if (curve) lane.append(curveImage(curve, this.#duration));
    for (const segment of segments) {
      const score = scoreText(segment.score);
      const block = this.#block("segment", segment, `${action.name}, score ${score}`);
      block.append(element("span", {}, score));
      this.#blocks.push([block, segment]);
      lane.append(block);
    }
    for (const known of unsure) lane.append(this.#block("truth unsure", known, "Ambiguous"));
    for (const known of truth) lane.append(this.#block("truth", known, `Ground truth: ${action.name}`));
    return lane;
  }

  #block(className, range, description) {
    const title = `${description}, ${timeRange(range)}`;
    const block = element("button", { className, title, onclick: () => this.#onPlay(range) });
    return placed(block, range, this.#duration);
  }
}

/** What there is to draw of each class, the true classes and then the highest scores first. */
function lanesOf(segments, curves, truth) {
  const lanes = new Map();
  const laneOf = (action) => {
    if (!lanes.has(action)) lanes.set(action, { action, segments: [], truth: [], best: 0 });
    return lanes.get(action);
  };
  for (const segment of segments) {
    const lane = laneOf(segment.action);
    lane.segments.push(segment);
    lane.best = Math.max(lane.best, segment.score);
  }
  for (const known of truth.map(span)) laneOf(known.action).truth.push(known);
  for (const [number, seconds, levels] of curves) laneOf(actions[number]).curve = { seconds, levels };
  const rank = ({ best, truth }) => best + (truth.length > 0);
  return [...lanes.values()].sort((a, b) => rank(b) - rank(a));
}

/** Each level is drawn at the middle of the seconds that it covers. */
function curveImage({ seconds, levels }, duration) {
  const heights = Array.from(atob(levels), (level) => 255 - level.charCodeAt(0));
  const points = heights.map((y, at) => `${at + 0.5},${y}`).join(" ");
  const width = duration / seconds;
  const line = `0,${heights[0]} ${points} ${width},${heights.at(-1)}`;
  const image = svgElement("svg", { viewBox: `0 0 ${width} 255`, preserveAspectRatio: "none" });
  image.append(
    svgElement("polygon", { points: `0,255 ${line} ${width},255` }),
    svgElement("polyline", { points: line }),
  );
  return image;
}

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
