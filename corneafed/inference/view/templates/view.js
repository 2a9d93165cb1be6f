const form = document.querySelector("form");
const result = document.querySelector("#result");
const welcome = result.innerHTML;
let pending = new AbortController();

// An answer must never stand beside inputs that it was not given for.
function forget() {
  pending.abort();
  result.innerHTML = welcome;
  document.body.classList.remove("busy", "answered");
}

function complain(message) {
  result.innerHTML = '<div class="problem" role="alert"><h2>No answer</h2><p></p></div>';
  result.querySelector("p").textContent = message;
}

function describe(drop) {
  const files = [...drop.querySelector("input").files];
  const [picture, names] = [drop.querySelector("img"), drop.querySelector("small")];
  drop.classList.toggle("filled", files.length > 0);
  drop.querySelector("button").hidden = !files.length;
  names.textContent = files.map((file) => file.name).join(", ") || names.dataset.hint;
  URL.revokeObjectURL(picture.src);
  picture.hidden = true;
  picture.onload = () => (picture.hidden = false);
  if (files[0]?.type.startsWith("image/")) picture.src = URL.createObjectURL(files[0]);
  else picture.removeAttribute("src");
}

async function analyse() {
  const [manifest, files] = [{ files: [], cells: {} }, []];
  for (const field of form.querySelectorAll("[name]")) {
    if (field.type === "checkbox") manifest.cells[field.name] = field.checked;
    else if (field.type !== "file") manifest.cells[field.name] = field.value;
    for (const file of field.files ?? []) {
      manifest.files.push({ column: field.name, name: file.name, size: file.size });
      files.push(file);
    }
  }
  forget();
  if (new Blob(files).size > Number(form.dataset.limit)) return complain(form.dataset.tooLarge);
  const { signal } = (pending = new AbortController());
  document.body.classList.add("busy");
  try {
    const body = new Blob([JSON.stringify(manifest), "\n", ...files]);
    const reply = await fetch("exam", { method: "POST", body, signal });
    result.innerHTML = await reply.text();
    document.body.classList.toggle("answered", reply.ok);
  } catch {
    if (signal.aborted) return;
    complain("A file could not be read, or corneafed has stopped: look at its window.");
  }
  document.body.classList.remove("busy");
}

for (const drop of form.querySelectorAll(".drop")) {
  const input = drop.querySelector("input");
  const changed = () => (describe(drop), forget());
  input.addEventListener("change", changed);
  drop.querySelector("button").addEventListener("click", () => ((input.value = ""), changed()));
  drop.addEventListener("dragenter", () => drop.classList.add("over"));
  for (const name of ["dragleave", "drop"]) {
    drop.addEventListener(name, () => drop.classList.remove("over"));
  }
  form.addEventListener("reset", () => ((input.value = ""), describe(drop)));
}
// A file dropped beside its box would replace the page.
for (const name of ["dragover", "drop"]) {
  window.addEventListener(name, (event) => event.target.type !== "file" && event.preventDefault());
}
form.addEventListener("input", forget);
form.addEventListener("reset", forget);
form.addEventListener("submit", (event) => (event.preventDefault(), analyse()));
document.querySelector("#print").addEventListener("click", () => window.print());
