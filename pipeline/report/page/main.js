// Chooses the view by the address, so that Back, Forward and links to a video all work.

let indexScroll = 0;

function showView(id) {
  if (!byId("index").hidden) indexScroll = scrollY;
  for (const view of document.querySelectorAll("main")) view.hidden = view.id !== id;
  const tab = id === "video" ? "index" : id;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.view === tab ? "page" : null;
  }
  byId("threshold-control").hidden = tab !== "index";
  scrollTo(0, id === "index" ? indexScroll : 0);
}

function followAddress() {
  closeVideo();
  const address = location.hash.slice(1);
  const name = new URLSearchParams(address).get("video");
  const video = videos.find((candidate) => candidate.name === name);
  if (video) return showVideo(video);
  if (["accuracy", "failed"].includes(address) && byId(address)) return showView(address);
  showIndex();
  showView("index");
}

function setThreshold(value) {
  threshold = value;
  byId("threshold").value = value;
  byId("threshold-value").textContent = scoreText(value);
  byId("reset").hidden = value === settings.threshold;
  if (byId("video").hidden) showIndex();
  else showVideoThreshold();
}

setUpIndex();
byId("threshold").oninput = ({ target }) => setThreshold(target.valueAsNumber);
byId("reset").onclick = () => setThreshold(settings.threshold);
addEventListener("hashchange", followAddress);
setThreshold(settings.threshold);
followAddress();
