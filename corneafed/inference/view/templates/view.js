const form = document.querySelector("form");
const result = document.querySelector("#result");
const placeholder = result.innerHTML;
let pending = new AbortController();

// Clears the result whenever an input changes, so that the two always match.
function clearResult() {
  pending.abort();
  result.innerHTML = placeholder;
  document.body.classList.remove("busy", "answered");
}

function showProblem(message) {
  result.innerHTML = '<div class="problem" role="alert"><h2>No answer</h2><p></p></div>';
  result.querySelector("p").textContent = message;
}

function showFiles(drop) {
  const files = [...drop.querySelector("input").files];
  const [preview, names] = [drop.querySelector("img"), drop.querySelector("small")];
  drop.classList.toggle("filled", files.length > 0);
  drop.querySelector("button").hidden = !files.length;
  names.textContent = files.map((file) => file.name).join(", ") || names.dataset.hint;
  URL.revokeObjectURL(preview.src);
  preview.hidden = true;
  preview.onload = () => (preview.hidden = false);
  if (files[0]?.type.startsWith("image/")) preview.src = URL.createObjectURL(files[0]);
  else preview.removeAttribute("src");
}

async function analyse() {
  const body = new FormData(form);
  const files = [...body.values()].filter((value) => value instanceof File);
  clearResult();
  if (new Blob(files).size > Number(form.dataset.limit)) return showProblem(form.dataset.tooLarge);
  const { signal } = (pending = new AbortController());
  document.body.classList.add("busy");
  try {
    const reply = await fetch("exam", { method: "POST", body, signal });
    result.innerHTML = await reply.text();
    document.body.classList.toggle("answered", reply.ok);
  } catch {
    if (signal.aborted) return;
    showProblem("A file could not be read, or corneafed has stopped: look at its window.");
  }
  document.body.classList.remove("busy");
}

for (const drop of form.querySelectorAll(".drop")) {
  const input = drop.querySelector("input");
  const changed = () => (showFiles(drop), clearResult());
  input.addEventListener("change", changed);
  drop.querySelector("button").addEventListener("click", () => ((input.value = ""), changed()));
  drop.addEventListener("dragenter", () => drop.classList.add("over"));
  for (const name of ["dragleave", "drop"]) {
    drop.addEventListener(name, () => drop.classList.remove("over"));
  }
  form.addEventListener("reset", () => ((input.value = ""), showFiles(drop)));
}
// A file dropped beside its box would replace the page.
for (const name of ["dragover", "drop"]) {
  window.addEventListener(name, (event) => event.target.type !== "file" && event.preventDefault());
}
form.addEventListener("input", clearResult);
form.addEventListener("reset", clearResult);
form.addEventListener("submit", (event) => (event.preventDefault(), analyse()));
document.querySelector("#print").addEventListener("click", () => window.print());
