// SPDX-License-Identifier: BSD-3-Clause
// Names are hostile: they are only ever read and written as textContent.
"use strict";

// As in flamegraph.c.
const MARGIN = 16, PADDING = 4, CHARACTER = 7.25, LABEL_MIN = 3;

const svg = document.documentElement;
const byId = id => document.getElementById(id);
const height = svg.height.baseVal.value;

// Row by row from the root.
const boxes = new Map([...byId("boxes").children].map(group => {
	const [depth, start, width] = group.dataset.box.split(" ").map(Number);
	const [title, rect, label] = group.children;
	const lines = title.textContent.split("\n");

	title.remove();
	return [group, { group, rect, label, lines, depth, start, width, end: start + width }];
}));
const [root] = boxes.values();
let zoomed = root;

function addHtml(parent, tag, properties) {
	const element = document.createElementNS("http://www.w3.org/1999/xhtml", tag);

	return parent.appendChild(Object.assign(element, properties));
}

function addLayer(id, layerHeight) {
	const layer = document.createElementNS(svg.namespaceURI, "foreignObject");

	layer.id = id;
	layer.setAttribute("width", "100%");
	layer.setAttribute("height", layerHeight);
	return byId("header").appendChild(layer);
}

const controls = addHtml(addLayer("bar", 44), "div", { id: "controls" });
const matched = addHtml(controls, "span", { id: "matched", role: "status" });
const reset = addHtml(controls, "button", { id: "reset", textContent: "Reset zoom" });
const query = addHtml(controls, "input", {
	id: "search", type: "search", placeholder: "Search (press /)", ariaLabel: "Search",
});
const details = addHtml(addLayer("overlay", "100%"), "div", { id: "details", hidden: true });

function shorten(name, room) {
	if (room < LABEL_MIN)
		return "";
	const characters = [...name];

	return characters.length <= room ? name : characters.slice(0, room - 1).join("") + "…";
}

const isInView = box => box.start < zoomed.end && box.end > zoomed.start;

function draw() {
	const right = svg.getBoundingClientRect().width - MARGIN;
	const scale = Math.max(right - MARGIN, 0) / zoomed.width;

	for (const box of boxes.values()) {
		box.group.style.display = isInView(box) ? "" : "none";
		if (!isInView(box))
			continue;
		const x = MARGIN + Math.max(box.start - zoomed.start, 0) * scale;
		const width = Math.min(box.width, zoomed.width) * scale;

		box.group.classList.toggle("caller", box.depth < zoomed.depth);
		box.rect.setAttribute("x", x);
		box.rect.setAttribute("width", width > 2 ? width - 1 : width / 2);
		box.label.setAttribute("x", x + PADDING);
		box.label.textContent = shorten(box.lines[0], Math.floor((width - 2 * PADDING) / CHARACTER));
	}
	byId("legend").setAttribute("transform", `translate(${right})`);
	reset.hidden = zoomed === root;
}

// Names are full of brackets and stars, so the text counts both as it is and as an expression.
function matcher(text) {
	let pattern = null;

	try {
		pattern = new RegExp(text, "i");
	} catch {
		// It is only text, then.
	}
	return ([name, , , id]) => name.toLowerCase().includes(text.toLowerCase()) ||
		Boolean(pattern?.test(name)) || (text.length >= 6 && Boolean(id?.includes(`build id ${text}`)));
}

function search() {
	const matches = query.value ? matcher(query.value) : () => false;
	const found = [...boxes.values()].filter(box => box.group.classList.toggle("match", matches(box.lines)));
	let covered = 0, end = zoomed.start;

	// A match that stands on another adds nothing.
	for (const box of found.filter(isInView).sort((a, b) => a.start - b.start)) {
		const next = Math.max(end, Math.min(box.end, zoomed.end));

		covered += next - Math.max(box.start, end);
		end = next;
	}
	byId("boxes").classList.toggle("searching", query.value !== "");
	matched.textContent = !query.value ? "" : !covered ? "No match" :
		`${(100 * covered / zoomed.width).toFixed(2)}% of ${zoomed === root ? "all" : "this view"}`;
}

function zoom(box) {
	zoomed = box;
	details.hidden = true;
	draw();
	search();
}

function showDetails(event) {
	const box = boxes.get(event.target.parentNode);

	details.hidden = !box;
	if (!box)
		return;
	details.replaceChildren();
	for (const line of box.lines)
		addHtml(details, "div", { textContent: line });
	const left = Math.min(event.clientX + 12, innerWidth - details.offsetWidth - 2 * MARGIN);
	const below = event.clientY + 18, above = event.clientY - details.offsetHeight - 12;

	details.style.left = `${Math.max(left, 0)}px`;
	details.style.top = `${below + details.offsetHeight < innerHeight ? below : Math.max(above, 0)}px`;
}

function onKey(event) {
	const find = event.key === "f" && (event.ctrlKey || event.metaKey);

	if (find || (event.key === "/" && event.target !== query)) {
		event.preventDefault();
		query.focus();
		query.select();
	} else if (event.key === "Escape") {
		const wasSearching = query.value !== "";

		query.value = "";
		zoom(wasSearching ? zoomed : root);
	}
}

function keepHeaderInView() {
	byId("header").setAttribute("transform", `translate(0 ${scrollY})`);
}

svg.removeAttribute("viewBox");
svg.setAttribute("width", "100%");
svg.style.minHeight = "100%";
byId("boxes").addEventListener("click", event => zoom(boxes.get(event.target.parentNode)));
svg.addEventListener("mousemove", showDetails);
svg.addEventListener("mouseleave", showDetails);
reset.addEventListener("click", () => zoom(root));
query.addEventListener("input", search);
addEventListener("keydown", onKey);
addEventListener("resize", draw);
addEventListener("scroll", keepHeaderInView);
addEventListener("load", () => scrollTo(0, height));
draw();
