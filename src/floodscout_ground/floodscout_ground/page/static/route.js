// A route by two clicks. It is found again at every refresh, since water rises.

import { Refusal, byId, degrees, element, fill, get } from "./parts.js";

export class Planner {
  constructor(chart) {
    this.chart = chart;
    this.reset(false);
    byId("plan").disabled = !chart.setup.has_roads;
    byId("plan").onclick = () => this.reset(true);
    byId("forget").onclick = () => this.reset(false);
  }

  reset(isPicking) {
    this.points = [];
    this.pick(isPicking);
    this.chart.layers.pins.clearLayers();
    byId("forget").hidden = !isPicking;
    const idle = this.chart.setup.has_roads ? "" : "For roads and routes, start the station with --roads and an OpenStreetMap extract.";
    this.show(isPicking ? "Click the start on the map." : idle);
  }

  pick(isPicking) {
    this.isPicking = isPicking;
    byId("map").classList.toggle("picking", isPicking);
  }

  add(spot) {
    this.points.push(spot);
    this.chart.pin("pins", spot, this.points.length === 1 ? "Start" : "End");
    this.pick(this.points.length === 1);
    this.show(this.isPicking ? "Click the end." : "Looking for a route.");
    return this.refresh();
  }

  async refresh() {
    const points = this.points;
    if (points.length < 2) return;
    let found;
    try {
      found = await get("/api/route", { from: degrees(points[0]), to: degrees(points[1]) });
    } catch (error) {
      found = { summary: error instanceof Refusal ? error.message : "No route: the station does not answer." };
    }
    if (points === this.points) this.show(found.summary, found);
  }

  // A summary begins with its warnings, which get a box of their own.
  show(summary, { features = [], directions = [], warnings = [], off_road = [] } = {}) {
    const danger = warnings.join(" "), text = summary.slice(danger.length).trim();
    if (byId("danger").textContent !== danger) byId("danger").textContent = danger;
    byId("route").textContent = (text.charAt(0).toUpperCase() + text.slice(1)).replace(/[^.]$/, "$&.");
    this.chart.showRoute(features, off_road);
    fill("legs", directions, ({ text, warnings }) => {
      const item = element("li", text);
      item.append(...warnings.map((warning) => element("strong", warning)));
      return item;
    });
  }
}
