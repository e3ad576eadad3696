/** Marks the script's own requests, for which a page may leave out what is not live. */
export const REFRESH_HEADER = "callgate-refresh";

/**
 * All the script that the pages have, and every page works without it. It shows times in the
 * reader's zone, and keeps each `data-live` element as the server would render it now.
 */
export const SCRIPT = /* js */ `
const REFRESH_MS = Number(document.body.dataset.refreshMs ?? 2500);
// A forgotten tab must not keep a tenant's object awake.
const IDLE_MS = 10 * 60_000;

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const isToday = at.toDateString() === new Date().toDateString();
    time.textContent = at.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
    time.title = at.toLocaleString([], { dateStyle: "full", timeStyle: "long" });
  }
}

const regions = [...document.querySelectorAll("[data-live]")];
const served = new Map(regions.map((region) => [region, region.innerHTML]));
let activeAt = Date.now();

function isInUse(region) {
  const selection = getSelection();
  return region.contains(document.activeElement) || (!selection.isCollapsed && selection.containsNode(region, true));
}

async function refresh() {
  if (document.hidden || Date.now() - activeAt > IDLE_MS || document.querySelector("[data-pause]:checked")) return;
  const response = await fetch(location.href, { redirect: "manual", headers: { "${REFRESH_HEADER}": "1" } });
  if (!response.ok) throw new Error("The page did not load.");
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const region of regions) {
    const next = fresh.getElementById(region.id);
    if (!next || next.innerHTML === served.get(region) || isInUse(region)) continue;
    served.set(region, next.innerHTML);
    localise(next);
    region.replaceChildren(...next.childNodes);
  }
}

async function keepFresh() {
  const isStale = await refresh().then(() => false, () => true);
  document.getElementById("stale").hidden = !isStale;
  setTimeout(keepFresh, REFRESH_MS);
}

addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

localise(document);
if (regions.length > 0) {
  for (const event of ["pointermove", "keydown", "scroll", "focus"]) addEventListener(event, () => (activeAt = Date.now()));
  setTimeout(keepFresh, REFRESH_MS);
}
`;
