// The run's data, as writer.py lays it out.

const PALETTE = [
  "#4f6bed", "#e8710a", "#12a06b", "#d6409f", "#0e9fc0",
  "#8e4ec6", "#c19100", "#e5484d", "#6f9a1c", "#a1704b",
];
const DETAILS_FILES_KEPT = 60;

const settings = JSON.parse(byId("settings-data").textContent);
let threshold = settings.threshold;

const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

const actions = settings.classes.map((name) => ({ name, key: fold(name) }));
const actionsByName = [...actions].sort((a, b) => a.name.localeCompare(b.name));
actionsByName.forEach((action, rank) => (action.colour = PALETTE[rank % PALETTE.length]));

// `packed` holds four numbers per segment: class, start, end and score in thousandths.
const videos = JSON.parse(byId("index-data").textContent)
  .map(([name, duration, file, slot, packed]) => ({ name, duration, file, slot, packed }))
  .sort((a, b) => (a.name < b.name ? -1 : 1));

const span = ([number, start, end]) => ({ action: actions[number], start, end });

function segmentsOf({ packed }) {
  const segments = [];
  for (let at = 0; at < packed.length; at += 4) {
    segments.push({ ...span(packed.slice(at, at + 3)), score: packed[at + 3] / 1000 });
  }
  return segments;
}

const isConfident = (segment) => segment.score >= threshold;

const videoLink = (video) => `#${new URLSearchParams({ video: video.name })}`;

const detailsFiles = new Map();
const detailsReceivers = new Map();

/** Called by each file of the details folder. */
function receiveDetails(file, details) {
  detailsReceivers.get(file)(details);
}

function loadDetailsFile(file) {
  return new Promise((resolve) => {
    const script = element("script", { src: `${settings.detailsFolder}/${file}.js` });
    script.onload = script.onerror = () => {
      script.remove();
      resolve([]); // Counts only if the file is missing or damaged.
    };
    detailsReceivers.set(file, (details) => {
      detailsReceivers.delete(file);
      resolve(details);
    });
    document.head.append(script);
  });
}

/** A video's source, curves, thumbnails and ground truth, or null if their file is gone. */
async function detailsOf({ file, slot }) {
  if (!detailsFiles.has(file)) {
    detailsFiles.set(file, loadDetailsFile(file));
    if (detailsFiles.size > DETAILS_FILES_KEPT) detailsFiles.delete(detailsFiles.keys().next().value);
  }
  return (await detailsFiles.get(file))[slot] ?? null;
}

/** The address of the thumbnail nearest to a time. */
function thumbnailAt(thumbnails, seconds) {
  const distance = ([at]) => Math.abs(at - seconds);
  const [, jpeg] = thumbnails.reduce((best, next) => (distance(next) < distance(best) ? next : best));
  return `data:image/jpeg;base64,${jpeg}`;
}
