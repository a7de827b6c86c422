// Fills the site's address into each command, and gives it a button that copies it.
const root = new URL(document.currentScript.dataset.root, location).href.slice(0, -1);
for (const place of document.querySelectorAll(".here")) place.textContent = root;
for (const line of document.querySelectorAll(".command")) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy", ariaLive: "polite" });
  button.addEventListener("click", async () => {
    const text = line.firstElementChild;
    try {
      await navigator.clipboard.writeText(text.href ?? text.textContent);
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
