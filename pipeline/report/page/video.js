// One video's view: the player, the list of its segments and the timeline.

const NO_DETAILS = { source: null, url: null, curves: [], thumbnails: [], truth: null, ambiguous: [] };

let openVideo = null;
let listed = [];
let playheadSeconds = 0;

const player = new Player(showTime);
const timeline = new Timeline({
  onSeek: (seconds) => player.seek(seconds),
  onPlay: (range) => player.play(range),
});

async function showVideo(video) {
  openVideo = video;
  const loaded = await detailsOf(video);
  if (openVideo !== video) return;
  const details = loaded ?? NO_DETAILS;
  showView("video");
  byId("details-missing").hidden = loaded !== null;
  byId("video-name").textContent = video.name;
  byId("video-facts").textContent = clock(video.duration) + truthText(details.truth);
  linkNeighbours(video);
  timeline.open(video.duration, segmentsOf(video), details);
  player.open(details);
  showVideoThreshold();
}

function closeVideo() {
  openVideo = null;
  player.close();
}

function truthText(truth) {
  if (truth === null) return "";
  return ` · ${truth.length || "no"} action${truth.length > 1 ? "s" : ""} in the ground truth`;
}

/** Previous and Next follow the index's filters and order. */
function linkNeighbours(video) {
  const position = matches.findIndex((match) => match.video === video);
  for (const [id, step] of [["previous-video", -1], ["next-video", 1]]) {
    const neighbour = matches[position + step];
    if (neighbour) byId(id).href = videoLink(neighbour.video);
    else byId(id).removeAttribute("href");
  }
}

function showVideoThreshold() {
  listed = segmentsOf(openVideo)
    .filter(isConfident)
    .map((segment) => [segmentRow(segment), segment]);
  fill(byId("segments"), listed.map(([row]) => row));
  byId("segment-count").textContent = count(listed.length);
  byId("no-segments").hidden = listed.length > 0;
  timeline.showThreshold();
  showTime(playheadSeconds);
}

function segmentRow(segment) {
  const meter = element("span", { className: "meter" });
  meter.style.setProperty("--value", segment.score);
  const row = element(
    "button",
    { title: "Play this segment", onclick: () => player.play(segment) },
    chip(segment.action),
    element("span", { className: "when" }, timeRange(segment)),
    meter,
    element("span", { className: "score" }, scoreText(segment.score)),
  );
  return coloured(row, segment.action);
}

function showTime(seconds) {
  playheadSeconds = seconds;
  timeline.showTime(seconds);
  for (const [row, { start, end }] of listed) {
    row.classList.toggle("current", start <= seconds && seconds < end);
  }
}
