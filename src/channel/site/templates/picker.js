// Narrows the list of offers to one platform, variant and Python. Without this script the page shows them all.
const offers = [...document.querySelectorAll("#offers > li")].map(row => ({
  row, variant: row.dataset.variant, fits: row.dataset.fits.split(" ").map(pair => pair.split(",")),
}));
const picker = document.getElementById("picker");
const chosen = { Tool: "pip" };
const agent = navigator.userAgent;
const guess = agent.includes("Windows") ? "windows-x86_64" : agent.includes("Mac") ? "macos-arm64" : "linux-x86_64";
const unique = values => [...new Set(values)].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
const minor = python => parseInt(python.slice(2));
const onPlatform = ([platform]) => platform === "any" || platform === chosen.Platform;
const inVariant = offer => !offer.variant || offer.variant === chosen.Variant;
const onPython = ([, python]) => python === "any" || python === chosen.Python
  || (python.endsWith("+") && !chosen.Python.endsWith("t") && minor(python) <= minor(chosen.Python));

function group(name, values, preferred) {
  if (!values.includes(chosen[name])) chosen[name] = values.includes(preferred) ? preferred : values[0] ?? "";
  if (!values.length) return;
  const set = picker.appendChild(document.createElement("fieldset"));
  set.appendChild(document.createElement("legend")).textContent = name;
  for (const value of values) {
    const input = Object.assign(document.createElement("input"), { type: "radio", name, value, checked: value === chosen[name] });
    set.appendChild(document.createElement("label")).append(input, value);
  }
}

function update() {
  picker.replaceChildren();
  const named = values => unique(values).filter(value => value && value !== "any");
  group("Platform", named(offers.flatMap(offer => offer.fits.map(([platform]) => platform))), guess);
  const here = offers.filter(offer => offer.fits.some(onPlatform));
  group("Variant", named(here.map(offer => offer.variant)), picker.dataset.variant);
  const pythons = named(here.filter(inVariant).flatMap(offer => offer.fits.filter(onPlatform).map(([, python]) => python)));
  group("Python", pythons, pythons.at(-1));
  group("Tool", document.querySelector("[data-tool]") ? ["pip", "uv"] : []);
  for (const offer of offers) offer.row.hidden = !(inVariant(offer) && offer.fits.some(pair => onPlatform(pair) && onPython(pair)));
  for (const command of document.querySelectorAll("[data-tool]")) command.hidden = command.dataset.tool !== chosen.Tool;
}

picker.addEventListener("change", ({ target }) => {
  chosen[target.name] = target.value;
  update();
  picker.querySelector(`[name="${target.name}"]:checked`).focus();
});
for (const place of document.querySelectorAll(".here")) place.textContent = new URL(".", location).href.slice(0, -1);
for (const { row } of offers) for (const line of row.querySelectorAll(".command")) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
  button.addEventListener("click", async () => {
    const text = line.firstElementChild;
    if (!navigator.clipboard) return getSelection().selectAllChildren(text);
    await navigator.clipboard.writeText(text.href ?? text.textContent);
    button.textContent = "Copied";
    setTimeout(() => { button.textContent = "Copy"; }, 1500);
  });
  line.append(button);
}
update();
