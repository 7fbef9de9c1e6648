// The map: its tiles, roads, route and drones.

import { element } from "./parts.js";

const THIN_CASING = (width) => ({ color: "#fff", weight: width + 3 });

export class Chart {
  constructor(setup) {
    this.setup = setup;
    this.map = L.map("map", { minZoom: 3, maxZoom: setup.max_zoom, zoomSnap: 1, preferCanvas: true });
    this.map.attributionControl.setPrefix("Leaflet");
    if (setup.credit) this.map.attributionControl.addAttribution(setup.credit);
    this.map.setView([0, 0], 3);
    if (setup.bounds) this.fit(setup.bounds);
    L.control.scale({ imperial: false }).addTo(this.map);
    const options = { maxZoom: setup.max_zoom };
    if (setup.has_basemap) L.tileLayer("/basemap/{z}/{x}/{y}.png", options).addTo(this.map);
    this.flood = L.tileLayer("/flood/{z}/{x}/{y}.png?{revision}", { ...options, revision: 0 }).addTo(this.map);
    this.tiles = new Set();
    this.flood.on("tileloadstart", ({ tile }) => this.tiles.add(tile));
    this.flood.on("tileunload tileabort", ({ tile }) => this.tiles.delete(tile));
    this.flood.redraw();
    this.layers = {};
    ["roads", "route", "drones", "pins"].forEach((name, order) => {
      this.map.createPane(name).style.zIndex = 410 + order;
      this.layers[name] = L.layerGroup().addTo(this.map);
    });
  }

  fit(bounds) {
    this.map.fitBounds(bounds, { maxZoom: 20, animate: false });
  }

  // On the side of the 180th meridian that is in view.
  spot([lng, lat]) {
    return L.latLng(lat, lng + 360 * Math.round((this.map.getCenter().lng - lng) / 360));
  }

  // A browser keeps showing a picture until its new source has loaded, so nothing flickers.
  showRevision(revision) {
    this.flood.options.revision = revision;
    for (const tile of this.tiles) {
      const source = `${tile.src.split("?")[0]}?${revision}`;
      const hasFailed = tile.complete && !tile.naturalWidth;
      if (tile.complete && (tile.src !== source || hasFailed)) tile.src = source;
    }
  }

  addLines(name, features, casings) {
    const group = this.layers[name];
    const order = this.setup.line_order;
    const worstLast = [...features].sort((a, b) => order.indexOf(b.properties.state) - order.indexOf(a.properties.state));
    for (const casing of [...casings, null]) {
      for (const { geometry, properties } of worstLast) {
        const { colour, width, dashes } = this.setup.lines[properties.state];
        const pen = casing?.(width) ?? { color: colour, weight: width, dashArray: dashes.join(" ") };
        const points = geometry.coordinates.map((each) => this.spot(each));
        L.polyline(points, { ...pen, pane: name, lineCap: "butt", interactive: false }).addTo(group);
      }
    }
  }

  showRoads(features) {
    this.layers.roads.clearLayers();
    this.addLines("roads", features, [THIN_CASING]);
  }

  showRoute(legs, offRoad) {
    this.layers.route.clearLayers();
    this.addLines("route", offRoad, [THIN_CASING]);
    this.addLines("route", legs, [() => ({ color: "#000", weight: 15 }), () => ({ color: "#fff", weight: 9 })]);
  }

  showDrones(drones) {
    const group = this.layers.drones.clearLayers();
    for (const { number, track } of drones.filter((drone) => drone.track.length)) {
      const points = track.map((each) => this.spot(each));
      L.polyline(points, { color: "#000", weight: 1.5, pane: "drones", interactive: false }).addTo(group);
      this.pin("drones", points[points.length - 1], `Drone ${number}`);
    }
  }

  pin(name, spot, label) {
    L.circleMarker(spot, { radius: 6, color: "#000", fillColor: "#fff", fillOpacity: 1, pane: name, interactive: false })
      .bindTooltip(element("span", label), { permanent: true, direction: "top", offset: [0, -6] })
      .addTo(this.layers[name]);
  }
}

export function legendItem({ label, colour, hatched, width, dashes }) {
  const canvas = Object.assign(document.createElement("canvas"), { width: 32, height: 16 });
  const pen = canvas.getContext("2d");
  if (width) {
    Object.assign(pen, { strokeStyle: colour, lineWidth: width }).setLineDash(dashes);
    pen.stroke(new Path2D("M0 8h32"));
  } else {
    Object.assign(pen, { fillStyle: colour, strokeStyle: "#555" }).fillRect(0, 0, 32, 16);
    pen.strokeRect(0, 0, 32, 16);
    for (let x = 0; hatched && x < 48; x += 8) pen.stroke(new Path2D(`M${x} 0l-16 16`));
  }
  const item = element("li", label);
  item.prepend(canvas);
  return item;
}
