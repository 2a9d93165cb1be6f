const form = document.querySelector("form");
const result = document.querySelector("#result");
const chooser = document.querySelector("#dropped");
const boxes = [...form.querySelectorAll(".drop input")];
let pending = new AbortController();
let setAside = []; // dropped files that are in no box: { file, cause, options }
let begun = false; // whether the form holds an exam that a new drop must not be mixed with

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Whatever is shown replaces the last answer, and cancels the one on its way.
function show(state, ...nodes) {
  pending.abort();
  result.replaceChildren(...nodes);
  result.ariaBusy = state === "busy";
  document.body.className = nodes.length ? `showing ${state}` : "";
  if (nodes.length && result.getBoundingClientRect().top < 0) result.scrollIntoView();
}

const clearResult = () => show("");

function showProblem(message) {
  const parts = [element("h2", {}, "No answer"), element("p", {}, message)];
  show("", element("div", { className: "problem", role: "alert" }, ...parts));
}

// Returns the signal that is aborted when anything else is shown.
function showWorking(words) {
  show("busy", element("p", { className: "working", role: "status" }, words, element("progress")));
  return (pending = new AbortController()).signal;
}

function showFiles(box) {
  const [drop, files] = [box.parentElement, [...box.files]];
  const [preview, names] = [drop.querySelector("img"), drop.querySelector("small")];
  drop.classList.toggle("filled", files.length > 0);
  drop.querySelector("button").hidden = !files.length;
  names.textContent = files.map((file) => file.name).join(", ") || names.dataset.hint;
  box.title = names.textContent;
  URL.revokeObjectURL(preview.src);
  preview.hidden = true;
  preview.onload = () => (preview.hidden = false);
  if (files[0]?.type.startsWith("image/")) preview.src = URL.createObjectURL(files[0]);
  else preview.removeAttribute("src");
  setAside = setAside.filter(({ file }) => !files.some((each) => each.name === file.name));
  showSetAside();
}

function showSetAside() {
  const items = setAside.map(({ file }) => element("li", {}, `Not in any box: ${file.name}`));
  document.querySelector("#aside").replaceChildren(...items);
}

function put(box, files) {
  const transfer = new DataTransfer();
  for (const file of files) transfer.items.add(file);
  box.files = transfer.files;
  showFiles(box);
}

// Returns the sorted places. Any other reply is shown, unless the inputs have changed meanwhile.
async function send(path, body, words) {
  const files = [...body.values()].filter((value) => value instanceof File);
  if (new Blob(files).size > Number(form.dataset.limit)) return showProblem(form.dataset.tooLarge);
  const signal = showWorking(words);
  try {
    const reply = await fetch(path, { method: "POST", body, signal });
    const [type, text] = [reply.headers.get("Content-Type"), await reply.text()];
    if (signal.aborted) return;
    if (type.includes("json")) return JSON.parse(text);
    if (type.includes("html")) {
      show(reply.ok ? "answered" : "", element("template", { innerHTML: text }).content);
    } else if (reply.status === 403) {
      showProblem("corneafed has been restarted. Open the new address that it printed.");
    } else {
      showProblem("corneafed failed on this exam. Its window says why.");
    }
  } catch {
    if (signal.aborted) return;
    showProblem("A file could not be read, or corneafed has stopped: look at its window.");
  }
}

function analyse() {
  begun = true;
  const body = new FormData(form);
  for (const { file, cause } of setAside) body.append("set_aside", `${file.name}\t${cause}`);
  return send("exam", body, "Analysing the exam…");
}

// Asks about each map that could not be told by its content or name, and then analyses.
function askOrAnalyse() {
  const isFree = (column) => !form.elements.namedItem(column).files.length;
  const open = setAside.find(({ options }) => options.some(isFree));
  if (!open) return analyse();
  const button = (words, act) =>
    element("button", { type: "button", onclick: () => (act(), askOrAnalyse()) }, words);
  const buttons = open.options.filter(isFree).map((column) => {
    const box = form.elements.namedItem(column);
    return button(box.labels[0].textContent, () => put(box, [open.file]));
  });
  const leaveOut = () => Object.assign(open, { options: [], cause: "you left it out" });
  const image = element("img", { src: URL.createObjectURL(open.file), alt: "" });
  image.onload = () => URL.revokeObjectURL(image.src);
  image.onerror = () => (image.style.visibility = "hidden"); // a browser draws no PDF or DICOM
  const words = element(
    "div",
    {},
    element("h2", {}, "Which map is this?"),
    element("p", {}, `Neither the content nor the name of ${open.file.name} tells.`),
    element("div", { className: "buttons" }, ...buttons, button("Leave it out", leaveOut)),
  );
  show("", element("div", { className: "question" }, image, words));
  buttons[0].focus();
}

// A drop is a whole exam. Only what was typed in readiness for it is kept, and the tick boxes.
async function takeExam(files) {
  if (begun || boxes.some((box) => box.files.length)) {
    for (const cell of form.querySelectorAll(".cells :is(input, select)")) cell.value = "";
  }
  emptyBoxes();
  if (!files.length) return showProblem("That was not a file. Save it, then drop the file here.");
  if (files.length > Number(form.dataset.most)) {
    return showProblem(`These ${files.length} files are more than one exam. Give one at a time.`);
  }
  const body = new FormData();
  for (const file of files) body.append("dropped", file);
  const places = await send("sort", body, "Sorting the files…");
  if (!places) return;
  for (const box of boxes) put(box, files.filter((_, n) => places[n].column === box.name));
  setAside = places.map((place, n) => ({ file: files[n], ...place })).filter((it) => !it.column);
  showSetAside();
  askOrAnalyse();
}

function emptyBoxes() {
  [setAside, begun] = [[], false];
  for (const box of boxes) put(box, []);
}

// A dropped folder gives the files that lie directly in it.
async function droppedFiles(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry());
  if (!entries.some((entry) => entry?.isDirectory)) return [...transfer.files];
  const listed = (entry) =>
    entry.isFile ? entry : new Promise((done, fail) => entry.createReader().readEntries(done, fail));
  const inside = (await Promise.all(entries.filter(Boolean).map(listed))).flat();
  const files = inside.filter((entry) => entry.isFile && !entry.name.startsWith("."));
  return Promise.all(files.map((entry) => new Promise((done, fail) => entry.file(done, fail))));
}

for (const box of boxes) {
  const drop = box.parentElement;
  box.addEventListener("change", () => (showFiles(box), clearResult()));
  drop.querySelector("button").addEventListener("click", () => (put(box, []), clearResult()));
  drop.addEventListener("dragenter", () => drop.classList.add("over"));
  for (const name of ["dragleave", "drop"]) {
    drop.addEventListener(name, () => drop.classList.remove("over"));
  }
}
// Every drop is taken, wherever it lands: an ignored one would leave the last answer standing.
window.addEventListener("dragover", (event) => event.preventDefault());
window.addEventListener("drop", async (event) => {
  event.preventDefault();
  const box = event.target.closest?.(".drop")?.querySelector("input");
  clearResult();
  const files = await droppedFiles(event.dataTransfer).catch(() => []);
  const fits = box && boxes.length > 1 && files.length && (box.multiple || files.length === 1);
  if (fits) put(box, files);
  else takeExam(files);
});
chooser.addEventListener("change", () => {
  const files = [...chooser.files];
  chooser.value = "";
  if (files.length) takeExam(files);
});
form.addEventListener("input", clearResult);
form.addEventListener("reset", () => (emptyBoxes(), clearResult()));
form.addEventListener("submit", (event) => (event.preventDefault(), analyse()));
document.querySelector("#print").addEventListener("click", () => window.print());
