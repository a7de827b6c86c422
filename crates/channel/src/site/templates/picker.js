// Shows the offers that fit the visitor's choice. Without this script the page shows them all.
const picker = document.getElementById("picker");
const everything = [picker.dataset.machines.split(","), picker.dataset.pythons.split(",")];
const offers = [...document.querySelectorAll("#offers > li")].map(row => ({
  row,
  project: row.dataset.project,
  variant: row.dataset.variant || "none",
  tool: row.querySelector(".tool"),
  // Each fit is a list of machines and a list of Pythons, or "any" in place of either.
  fits: row.dataset.fits.split(" ").map(fit => fit.split(":").map(list => list.split(","))),
}));
const agent = navigator.userAgent;
const ownPlatform = agent.includes("Windows") ? "windows-x86_64" : agent.includes("Mac") ? "macos-arm64" : "linux-x86_64";
const pip = offers[0].tool?.textContent ?? "";
const tools = { pip, uv: pip.includes("--extra") ? "uv pip install --index " : `uv ${pip}` };
// What the visitor has asked for. It stays as it is while a project has no such file.
let wanted;

const sorted = values => [...new Set(values)].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
const has = (list, value) => list[0] === "any" || list.includes(value);
// Returns the machines (part 0) or the Pythons (part 1) of the fits, or none if the choice makes no difference.
function choices(fits, part) {
  const lists = fits.map(fit => fit[part]);
  return lists.every(list => list[0] === "any") ? [] : sorted(lists.flatMap(list => list[0] === "any" ? everything[part] : list));
}

// Adds a group of radio buttons, and returns the value that is chosen in it.
function choose(notes, name, values, fallback, isShown = values.length > 0) {
  const value = [wanted[name], fallback].find(it => values.includes(it)) ?? values[0];
  if (value && wanted[name] && wanted[name] !== value) notes.push(`${name} ${wanted[name]} is not offered here, so this is for ${value}.`);
  if (isShown) {
    const set = picker.appendChild(document.createElement("fieldset"));
    set.appendChild(document.createElement("legend")).textContent = name;
    for (const each of values) {
      const input = Object.assign(document.createElement("input"), { type: "radio", name, value: each, checked: each === value });
      set.appendChild(document.createElement("label")).append(input, each);
    }
  }
  return value;
}

function update() {
  picker.replaceChildren();
  const notes = [];
  const projects = sorted(offers.map(offer => offer.project));
  const project = choose(notes, "Project", projects, offers[0].project, projects.length > 1);
  const own = offers.filter(offer => offer.project === project);

  const platform = choose(notes, "Platform", choices(own.flatMap(offer => offer.fits), 0), ownPlatform);
  const fitsHere = offer => offer.fits.filter(([machines]) => has(machines, platform));
  const here = own.filter(offer => fitsHere(offer).length);

  // If only the wheels or only the archives have variants, the others go with every variant.
  const hasVariants = offer => here.some(other => !other.tool === !offer.tool && other.variant !== "none");
  const variants = sorted(here.filter(hasVariants).map(offer => offer.variant));
  const variant = choose(notes, "Variant", variants.length ? variants : ["none"], picker.dataset.variant || "none", variants.length > 0);
  const inVariant = here.filter(offer => !hasVariants(offer) || offer.variant === variant);

  const wheels = inVariant.filter(offer => offer.tool);
  const pythons = choices(wheels.flatMap(fitsHere), 1);
  const python = choose(notes, "Python", pythons, pythons.findLast(it => /^3\.\d+$/.test(it)));
  const tool = choose(notes, "Tool", wheels.length ? Object.keys(tools) : []);

  const shown = inVariant.filter(offer => fitsHere(offer).some(([, pythons]) => has(pythons, python)));
  for (const offer of offers) offer.row.hidden = !shown.includes(offer);
  for (const offer of wheels) offer.tool.textContent = tools[tool];
  document.getElementById("note").textContent = notes.join(" ");

  const wheel = shown.find(offer => offer.tool);
  const slots = { project, index: wheel?.row.dataset.variant ? `${wheel.variant}/` : "" };
  for (const slot of document.querySelectorAll("[data-slot]")) slot.textContent = slots[slot.dataset.slot];
  document.getElementById("lock")?.toggleAttribute("hidden", !wheel);
}

function followLink() {
  // A link to a section of the page is no choice.
  if (!wanted || location.hash.includes("=")) wanted = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  update();
}

picker.addEventListener("change", ({ target }) => {
  wanted[target.name] = target.value;
  update();
  // The link names all that is chosen, so that it shows the same on another machine.
  const asked = Object.entries(wanted).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(Object.fromEntries([...new FormData(picker), ...asked]))}`);
  picker.querySelector(`[name="${target.name}"]:checked`).focus();
});
addEventListener("hashchange", followLink);
followLink();
