// The list of videos. Filters run over every video, but only one page of rows is ever built.

const ROWS_PER_PAGE = 25;
const CHIPS_PER_ROW = 3;

let matches = [];
let page = 0;

function setUpIndex() {
  byId("total-videos").textContent = count(videos.length);
  byId("total-footage").textContent = footageText(videos.reduce((sum, v) => sum + v.duration, 0));
  const options = actionsByName.map((action) => new Option(action.name, actions.indexOf(action)));
  byId("class-filter").append(element("optgroup", { label: "Class" }, ...options));
  for (const id of ["search", "class-filter", "order"]) {
    byId(id).oninput = () => {
      page = 0;
      showIndex();
    };
  }
  byId("previous-page").onclick = () => turnPage(-1);
  byId("next-page").onclick = () => turnPage(1);
}

function turnPage(step) {
  page += step;
  showPage();
  scrollTo(0, 0);
}

/** Find the matching videos, each with the number and best score of the segments asked for. */
function filterVideos() {
  const query = fold(byId("search").value.trim());
  const choice = byId("class-filter").value;
  const chosen = actions[choice];
  const asked = actions.map((action) => !chosen || action === chosen);
  const named = actions.map((action) => action.key.includes(query));
  const totals = { segments: 0, withAction: 0 };

  matches = [];
  for (const video of videos) {
    const { packed } = video;
    const nameMatches = !query || (video.key ??= fold(video.name)).includes(query);
    let confident = 0;
    let found = 0;
    let score = 0;
    for (let at = 0; at < packed.length; at += 4) {
      if (packed[at + 3] / 1000 < threshold) continue;
      confident += 1;
      if (asked[packed[at]] && (nameMatches || named[packed[at]])) {
        found += 1;
        score = Math.max(score, packed[at + 3] / 1000);
      }
    }
    totals.segments += confident;
    totals.withAction += confident > 0;
    const isQuiet = nameMatches && !confident;
    if (choice === "none" ? isQuiet : found || (choice === "all" && isQuiet)) {
      matches.push({ video, count: found, score });
    }
  }
  const order = byId("order").value;
  if (order !== "name") matches.sort((a, b) => b[order] - a[order]);
  return totals;
}

function showIndex() {
  const totals = filterVideos();
  byId("total-segments").textContent = count(totals.segments);
  byId("total-with-action").textContent = count(totals.withAction);
  showPage();
}

function showPage() {
  const lastPage = Math.max(0, Math.ceil(matches.length / ROWS_PER_PAGE) - 1);
  page = Math.min(page, lastPage);
  const first = page * ROWS_PER_PAGE;
  const shown = matches.slice(first, first + ROWS_PER_PAGE);
  fill(byId("rows"), shown.map(videoRow));
  byId("no-rows").hidden = shown.length > 0;
  byId("page-range").textContent = shown.length
    ? `${count(first + 1)}–${count(first + shown.length)} of ${count(matches.length)}`
    : "";
  byId("previous-page").disabled = page === 0;
  byId("next-page").disabled = page === lastPage;
}

function videoRow({ video, score }) {
  const segments = segmentsOf(video).filter(isConfident);
  segments.sort((a, b) => a.score - b.score); // The best is drawn on top.
  const bars = element("span", { className: "overview" });
  fill(bars, segments.map((s) => coloured(placed(element("i"), s, video.duration), s.action)));
  return element(
    "a",
    { className: "row", href: videoLink(video) },
    poster(video, segments.find((segment) => segment.score === score)),
    element(
      "span",
      { className: "name", title: video.name },
      element("b", {}, video.name),
      element("small", {}, clock(video.duration)),
    ),
    element("span", { className: "chips" }, ...classChips(segments)),
    bars,
    element("span", { className: "score", title: "Highest score" }, segments.length ? scoreText(score) : ""),
  );
}

function classChips(segments) {
  const counts = new Map();
  for (const { action } of segments) counts.set(action, (counts.get(action) ?? 0) + 1);
  const chips = [...counts]
    .reverse()
    .sort((a, b) => b[1] - a[1])
    .slice(0, CHIPS_PER_ROW)
    .map(([action, times]) => chip(action, times > 1 ? element("small", {}, `×${times}`) : ""));
  if (counts.size > CHIPS_PER_ROW) chips.push(element("small", {}, `+${counts.size - CHIPS_PER_ROW}`));
  return counts.size ? chips : [element("small", {}, "No action")];
}

/** A frame from the video's best segment, filled in once it has loaded. */
function poster(video, best = { start: 0, end: video.duration }) {
  const frame = element("span", { className: "poster" });
  detailsOf(video).then((details) => {
    if (!details?.thumbnails.length) return frame.classList.add("absent");
    frame.append(element("img", { alt: "", src: thumbnailAt(details.thumbnails, (best.start + best.end) / 2) }));
  });
  return frame;
}
