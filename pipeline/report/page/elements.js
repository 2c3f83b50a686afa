// Building elements and writing numbers. Users' text only ever enters the page as text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Replace a parent's children, however many there are. */
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
}

const percent = (fraction) => `${(100 * fraction).toFixed(4)}%`;

/** Place an element on a track that spans the whole video. */
function placed(made, { start, end }, duration) {
  made.style.left = percent(start / duration);
  made.style.width = percent(Math.max(0, Math.min(end, duration) - start) / duration);
  return made;
}

function coloured(made, action) {
  made.style.setProperty("--class", action.colour);
  return made;
}

const chip = (action, ...extra) =>
  coloured(
    element("span", { className: "chip", title: action.name }, element("span", {}, action.name), ...extra),
    action,
  );

/** 1:05, 1:05.3 or 2:01:05. */
function clock(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

const timeRange = ({ start, end }) => `${clock(start, 1)} – ${clock(end, 1)}`;

const count = (number) => number.toLocaleString("en");

/** Rounded down, so that a score shown as 0.50 passes a threshold of 0.50. */
const scoreText = (score) => (Math.floor(100 * score + 1e-9) / 100).toFixed(2);

function footageText(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${count(Math.round(seconds / 360) / 10)} h`;
}
