"use strict";

const binaries = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const total = (items) => items.reduce((sum, item) => sum + item.size, 0);

// Each colour's class, its meaning, and the kinds of block that take it.
const COLOURS = [
  ["code", "code", ["code"]],
  ["rodata", "read-only data", ["rodata"]],
  ["data", "writable data", ["data", "tls_data", "init_array", "fini_array"]],
  ["bss", "zero-filled", ["bss", "tls_bss"]],
  ["tables", "tables", ["metadata", "unwind", "note", "other"]],
  ["debug", "debug data", ["debug"]],
  ["header", "headers and linker data", ["header"]],
  ["gap", "gap", ["gap"]],
];
const colourOf = (kind) => COLOURS.find(([, , kinds]) => kinds.includes(kind))[0];

const PADDING = 256; // A smaller gap only aligns what follows, and is drawn as a line.
const ROW = 18, TALLEST = 110, TITLE = 19, LINE = 13;

let binary = null; // The one that is shown.
let opened = null; // The section that fills the treemap.
const tips = new WeakMap();

function amount(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.floor(Math.log2(Math.max(size, 1)) / 10);
  const scaled = size / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 100 ? 1 : 0)} ${units[power]}`;
}

function add(parent, tag, classes, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.className = classes;
  element.textContent = text;
  return element;
}

function describe(element, item, ...details) {
  const size = `${item.size.toLocaleString("en")} bytes${item.estimate ? " to the next symbol" : ""}`;
  tips.set(element, [item.name || "gap", size, ...details]);
  if (item.key != null) element.dataset.key = item.key;
}

// The layout

function addRow(element, place, name, size) {
  add(element, "span", "place", place);
  add(element, "span", "name", name);
  add(element, "span", "size", amount(size));
}

function addBlock(parent, block, largest) {
  const element = add(parent, "div", `block ${colourOf(block.kind)}`);
  const isPadding = block.kind === "gap" && block.size < PADDING;
  const height = Math.max(ROW, TALLEST * Math.sqrt(Math.min(block.size / largest, 1)));
  element.style.height = `${isPadding ? 3 : Math.round(height)}px`;
  if (!isPadding) addRow(element, block.start, block.name || "gap", block.size);
  describe(element, block, `${block.kind} at ${block.start}`);
}

function drawLayout() {
  const largest = binary.file.reduce((most, block) => Math.max(most, block.size), 1);
  const inUse = binary.memory.filter((each) => each.permissions && each.permissions !== "---");
  byId("file-heading").textContent = `File: ${amount(total(binary.file))}`;
  byId("memory-heading").textContent = `Memory: ${amount(total(inUse))}`;
  for (const id of ["file", "memory", "ribbons"]) byId(id).replaceChildren();
  const [lastBlock, lastSegment] = [binary.file.at(-1), binary.memory.at(-1)];
  byId("file").style.setProperty("--digits", `${lastBlock?.start.length}ch`);
  byId("memory").style.setProperty("--digits", `${lastSegment?.address.length}ch`);
  for (const block of binary.file) addBlock(byId("file"), block, largest);
  for (const segment of binary.memory) {
    const element = add(byId("memory"), "div", segment.permissions ? "segment" : "segment unmapped");
    const name = segment.permissions ? `${segment.permissions} ${segment.name}` : "no segment";
    addRow(add(element, "div", "title"), segment.address, name, segment.size);
    for (const block of segment.blocks) addBlock(element, block, largest);
  }
  const keyed = (id) => [...byId(id).querySelectorAll("[data-key]")];
  const placed = new Map(keyed("memory").map((element) => [element.dataset.key, element]));
  const stored = keyed("file").filter((element) => placed.has(element.dataset.key));
  const pairs = stored.map((element) => [element, placed.get(element.dataset.key)]);
  level(pairs);
  drawRibbons(pairs);
}

// Lower the file's blocks to their places in memory, as far as both are in the same order.
function level(pairs) {
  const tops = pairs.map((pair) => pair.map((each) => each.getBoundingClientRect().top));
  const limits = tops.map(([stored, placed]) => placed - stored);
  for (let at = limits.length - 2; at >= 0; at--) limits[at] = Math.min(limits[at], limits[at + 1]);
  let lowered = 0;
  for (const [at, [stored]] of pairs.entries()) {
    stored.style.marginTop = `${Math.max(limits[at] - lowered, 0)}px`;
    lowered = Math.max(lowered, limits[at]);
  }
}

function drawRibbons(pairs) {
  const svg = byId("ribbons");
  const { top, width } = svg.getBoundingClientRect();
  const edges = (element) => {
    const box = element.getBoundingClientRect();
    return [box.top - top, box.bottom - top - 1];
  };
  const ends = pairs.map(([stored, placed]) => [placed, edges(stored), edges(placed)]);
  const half = width / 2;
  for (const [element, [a, b], [c, d]] of ends) {
    const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    const over = `M0 ${a}C${half} ${a} ${half} ${c} ${width} ${c}`;
    path.setAttribute("d", `${over}V${d}C${half} ${d} ${half} ${b} 0 ${b}Z`);
    path.setAttribute("class", element.classList[1]);
    path.dataset.key = element.dataset.key;
  }
}

// The treemap

// Bruls, Huizing and van Wijk's "squarified" layout: fill a strip along the shorter side for as
// long as that makes its tiles squarer.
function* squarify(items, x, y, width, height) {
  items = items.filter((item) => item.size).sort((one, other) => other.size - one.size);
  const scale = (width * height) / total(items);
  for (let first = 0, end = 0; first < items.length && width > 0 && height > 0; first = end) {
    const side = Math.min(width, height);
    let area = 0;
    for (let worst = Infinity; end < items.length; end++) {
      const square = ((area + items[end].size * scale) / side) ** 2;
      const ratio = Math.max((items[first].size * scale) / square, square / (items[end].size * scale));
      if (ratio > worst) break;
      worst = ratio;
      area += items[end].size * scale;
    }
    const depth = area / side, isColumn = width >= height;
    let along = 0;
    for (const item of items.slice(first, end)) {
      const length = (item.size * scale) / depth;
      yield isColumn ? [item, x, y + along, depth, length] : [item, x + along, y, length, depth];
      along += length;
    }
    if (isColumn) [x, width] = [x + depth, width - depth];
    else [y, height] = [y + depth, height - depth];
  }
}

function addTile(parent, classes, [item, left, top, width, height], whole, within) {
  const tile = add(parent, "div", `tile ${classes}`);
  for (const [side, value] of Object.entries({ left, top, width, height })) {
    tile.style[side] = `${value}px`;
  }
  if (width > 44 && height > 15) {
    const size = (item.estimate ? "\u2264" : "") + amount(item.size).replace(" ", "\u00a0");
    const label = add(tile, "div", "label", `${item.name} ${size}`);
    const lines = Math.min(Math.floor((height - 2) / LINE), 4);
    label.style.maxHeight = `${lines * LINE + 3}px`;
  }
  describe(tile, item, `${((100 * item.size) / whole).toFixed(1)}% of ${within}`);
  return tile;
}

function drawTreemap() {
  const map = byId("treemap"), whole = total(binary.sizes);
  const hasSymbols = binary.sizes.some((section) => section.symbols?.length);
  const hint = hasSymbols ? "Click a section to enlarge its symbols." : "The file has no symbols.";
  byId("hint").textContent = opened ? opened.name : hint;
  byId("back").hidden = !opened;
  map.replaceChildren();
  const { clientWidth, clientHeight } = map;
  for (const place of squarify(opened ? [opened] : binary.sizes, 0, 0, clientWidth, clientHeight)) {
    const [section, , , width, height] = place;
    const tile = addTile(map, "section", place, whole, "all");
    tile.classList.add(colourOf(section.kind));
    if (!section.symbols?.length) continue;
    tile.classList.add("opens");
    tile.onclick = () => zoom(opened ? null : section);
    if (opened) tile.style.cursor = "zoom-out";
    if (width < 24 || height < 2 * TITLE) continue;
    for (const inner of squarify(section.symbols, 3, TITLE, width - 6, height - TITLE - 3)) {
      addTile(tile, inner[0].rest ? "symbol rest" : "symbol", inner, section.size, section.name);
    }
  }
}

function zoom(section) {
  opened = section;
  drawTreemap();
}

// The page

function show(index) {
  binary = binaries[index];
  document.title = `${binary.name} - bfdpy map`;
  byId("name").textContent = binary.name;
  byId("summary").textContent = binary.summary;
  drawLayout();
  zoom(null);
}

function point(event) {
  const key = event.target.closest?.("[data-key]")?.dataset.key;
  for (const each of document.querySelectorAll(".lit")) each.classList.remove("lit");
  for (const each of document.querySelectorAll(`[data-key="${key}"]`)) each.classList.add("lit");
  const tip = byId("tip"), lines = tips.get(event.target.closest?.(".tile, .block"));
  tip.hidden = !lines;
  if (!lines) return;
  tip.textContent = lines.join("\n");
  tip.style.left = tip.style.top = 0;
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8)}px`;
}

for (const [colour, meaning] of COLOURS) add(byId("legend"), "li", colour, meaning);
for (const each of binaries) add(byId("picker"), "option", "", each.name.replace(/^[^(]*\//, ""));
byId("picker").hidden = binaries.length < 2;
byId("picker").onchange = (event) => show(event.target.selectedIndex);
byId("back").onclick = () => zoom(null);
if (binaries.length) {
  addEventListener("mousemove", point);
  addEventListener("resize", drawTreemap);
  show(0);
}
