// Narrows the offers, which are newest first, to the visitor's choice. Without this script the page shows them all.
const offers = [...document.querySelectorAll("#offers > li")].map(row => ({
  row, ...row.dataset, fits: row.dataset.fits.split(" ").map(pair => pair.split(",")), isWheel: row.querySelector("pre") !== null,
}));
const picker = document.getElementById("picker");
const chosen = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const agent = navigator.userAgent;
const guess = agent.includes("Windows") ? "windows-x86_64" : agent.includes("Mac") ? "macos-arm64" : "linux-x86_64";
const pip = document.querySelector("#offers pre > span")?.textContent ?? "";
const tools = { pip, uv: pip.includes("--extra") ? "uv pip install --index " : `uv ${pip}` };
// A wheel for "3.9+" is offered for each Python up to this one, and for any later one that another wheel names.
const newestMinor = 14;

const named = values => [...new Set(values)].filter(value => value && value !== "any").sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
// Returns the first and last minor version of "3.9+" or "3.9-3.12", and null for any other label.
const range = label => { const found = /^3\.(\d+)(?:\+|-3\.(\d+))$/.exec(label); return found && [+found[1], +(found[2] ?? Infinity)]; };
const versions = label => {
  const [first, last] = range(label) ?? [];
  if (first === undefined) return [label];
  const count = (last === Infinity ? Math.max(first, newestMinor) : last) - first + 1;
  return Array.from({ length: count }, (_, index) => `3.${first + index}`);
};
const onPlatform = ([platform]) => platform === "any" || platform === chosen.Platform;
const inVariant = offer => !offer.variant || offer.variant === chosen.Variant;
const onPython = ([, label, abi]) => {
  const [first, last] = range(label) ?? [];
  const minor = parseInt(chosen.Python.slice(2));
  const isStableAbiOnly = abi && chosen.Python.endsWith("t");
  return label === "any" || label === chosen.Python || (first <= minor && minor <= last && !isStableAbiOnly);
};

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
  const projects = [...new Set(offers.map(offer => offer.project))].sort();
  group("Project", projects.length > 1 ? projects : []);
  const own = offers.filter(offer => !chosen.Project || offer.project === chosen.Project);
  group("Platform", named(own.flatMap(offer => offer.fits.map(([platform]) => platform))), guess);
  const here = own.filter(offer => offer.fits.some(onPlatform));
  group("Variant", named(here.map(offer => offer.variant)), picker.dataset.variant);
  const pythons = named(here.filter(inVariant).flatMap(offer => offer.fits.filter(onPlatform).flatMap(([, label]) => versions(label))));
  group("Python", pythons, pythons.findLast(python => /^3\.\d+$/.test(python)));
  group("Tool", own.some(offer => offer.isWheel) ? Object.keys(tools) : []);

  const fitting = here.filter(offer => inVariant(offer) && offer.fits.some(pair => onPlatform(pair) && onPython(pair)));
  const wheel = fitting.find(offer => offer.isWheel);
  for (const offer of offers) offer.row.hidden = offer.isWheel ? offer !== wheel : !fitting.includes(offer);
  if (wheel) wheel.row.querySelector("pre").firstElementChild.textContent = tools[chosen.Tool];
}

picker.addEventListener("change", ({ target }) => {
  chosen[target.name] = target.value;
  update();
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(chosen).filter(([, value]) => value))}`);
  picker.querySelector(`[name="${target.name}"]:checked`).focus();
});
update();
