// Keeps the page in step with the station.

import { Chart, legendItem } from "./chart.js";
import { Refusal, ageText, byId, degrees, element, fill, get } from "./parts.js";
import { Planner } from "./route.js";

const REFRESH_MS = 1500, OLD_S = 10;

const setup = await get("/api/setup");
const chart = new Chart(setup), planner = new Planner(chart);
let state = null, heardAt = new Date(), follows = true, roadsAsked = 0;

fill("legend", [...setup.areas, ...(setup.has_roads ? setup.line_order.map((name) => setup.lines[name]) : [])], legendItem);
byId("roads").hidden = !setup.has_roads;
for (const event of ["pointerdown", "wheel", "keydown"]) {
  byId("map").addEventListener(event, () => (follows = false), { capture: true, passive: true });
}
byId("fit").onclick = () => {
  follows = true;
  if (state?.bounds) chart.fit(state.bounds);
};
byId("drone").onchange = () => {
  byId("answer").textContent = "";
  showLatest();
};
chart.map.on("moveend", () => showRoads().catch(raiseAlarm));
chart.map.on("click", ({ latlng }) => (planner.isPicking ? planner.add(latlng) : describe(latlng)).catch(raiseAlarm));

byId("ask").onsubmit = async (event) => {
  event.preventDefault();
  const question = byId("question").value || byId("question").placeholder, drone = chosenDrone();
  try {
    const { answer } = await get(`/api/drones/${drone.number}/ask`, { question });
    byId("answer").textContent = `${answer} (of the mask seen about ${drone.seen})`;
  } catch (error) {
    byId("answer").textContent = error instanceof Refusal ? error.message : "The station does not answer.";
  }
};

async function describe(spot) {
  const cell = await get("/api/cell", { at: degrees(spot) });
  const lines = [cell.label, degrees(spot)];
  if (cell.seen) lines.push(`Seen ${cell.seen}`, `Within ${cell.error_m} m; confidence ${Math.round(100 * cell.confidence)}%`);
  chart.map.openPopup(element("span", lines.join("\n")), spot);
}

function placeItem(place) {
  const item = element("li", place.name ? "" : place), button = element("button", `${place.name}, ${place.length_m} m`);
  button.onclick = () => {
    follows = false;
    chart.map.setView(chart.spot([place.longitude, place.latitude]), Math.max(chart.map.getZoom(), 17));
  };
  if (place.name) item.append(button);
  return item;
}

async function showRoads() {
  if (!setup.has_roads) return;
  const view = chart.map.getBounds(), middle = view.getCenter().lng, asked = ++roadsAsked;
  const reach = Math.min(view.getEast() - middle, 60);
  const from = degrees(L.latLng(Math.min(view.getNorth(), 85), middle - reach));
  const to = degrees(L.latLng(Math.max(view.getSouth(), -85), middle + reach));
  const roads = await get("/api/roads", { from, to });
  if (asked !== roadsAsked) return;
  chart.showRoads(roads.features);
  fill("cut", roads.cut.length ? roads.cut : [roads.nothing_cut], placeItem);
  fill("cut-off", roads.cut_off.length ? roads.cut_off : ["No place is known to be cut off."], placeItem);
  byId("coverage").textContent = roads.coverage;
}

const chosenDrone = () => state.drones.find((drone) => String(drone.number) === byId("drone").value);

function showLatest() {
  const numbers = state.drones.filter((drone) => drone.has_mask).map((drone) => drone.number);
  const chosen = byId("drone").value;
  fill("drone", numbers, (number) => new Option(`Drone ${number}`, number, false, String(number) === chosen));
  byId("latest").hidden = !numbers.length;
  const drone = chosenDrone();
  if (!drone) return;
  byId("age").textContent = drone.age_s === null ? `Seen at ${drone.seen}` : ageText(drone.age_s);
  byId("age").classList.toggle("old", drone.age_s === null || drone.age_s > OLD_S);
  if (byId("mask").complete) byId("mask").src = `/api/drones/${drone.number}/mask.png?${Date.now()}`;
}

function showState() {
  const { level, message, ...counts } = state.link;
  Object.assign(byId("link"), { textContent: `Link: ${message}`, className: level });
  byId("seen").textContent = state.seen ? `${state.flooded_area_ha.toFixed(2)} ha of water, seen ${state.seen}` : "Nothing is mapped yet.";
  const leftOff = Object.entries(state.pictures_left_off).map(([cause, count]) => `${count} left off: ${cause}`);
  const troubles = state.drones.filter((d) => d.trouble).map((d) => `Drone ${d.number}'s last pictures are left off: ${d.trouble}`);
  const recorded = state.clock === "utc" ? [] : ["A recorded flight with no time zone: roads are shown as of its last picture, however long ago that was."];
  fill("notes", [...troubles, ...recorded, ...state.notes.map((note) => `Note: ${note}`)]);
  const packets = Object.entries(counts).map(([name, count]) => `${count} ${name.replaceAll("_", " ")}`);
  fill("counts", [...packets, `${state.pictures_mapped} pictures mapped`, ...leftOff]);
  byId("downloads").hidden = !state.bounds;
  if (follows && state.bounds) chart.fit(state.bounds);
  chart.showRevision(state.revision);
  chart.showDrones(state.drones);
  showLatest();
}

function raiseAlarm(error) {
  const cause = error instanceof Refusal ? error.message : "the station does not answer";
  byId("alarm").textContent = `Not live: ${cause}. This is the map as it stood at ${heardAt.toLocaleTimeString()}.`;
  byId("alarm").hidden = false;
  Object.assign(byId("link"), { textContent: "Link: unknown", className: "ERROR" });
  byId("age").textContent = "";
}

new ResizeObserver(() => chart.map.invalidateSize()).observe(byId("map"));
for (;;) {
  try {
    state = await get("/api/state");
    showState();
    await showRoads();
    heardAt = new Date();
    Object.assign(byId("alarm"), { textContent: `Not live: ${state.halted}. No route can be given until that is mended.`, hidden: !state.halted });
  } catch (error) {
    raiseAlarm(error);
  }
  await planner.refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
