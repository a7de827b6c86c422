// Fills the site's address into each command, and gives it a button that copies it.
const site = new URL(document.currentScript.dataset.root, location);
// A shell would take some of the characters that a path may hold for its own syntax.
const path = site.pathname.replace(/[^\w%/.:+@=-]/g, special => `%${special.charCodeAt(0).toString(16).toUpperCase()}`);
const root = `${site.protocol}//${site.host}${path}`.slice(0, -1);
for (const place of document.querySelectorAll(".here")) place.textContent = root;
for (const line of document.querySelectorAll(".command")) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy", ariaLive: "polite" });
  button.addEventListener("click", async () => {
    const text = line.firstElementChild;
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      // A page that is not served over HTTPS has no clipboard.
      getSelection().selectAllChildren(text);
      button.textContent = "Selected; now copy it";
    }
    setTimeout(() => { button.textContent = "Copy"; }, 3000);
  });
  line.append(button);
}
