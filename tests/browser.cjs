// Drives Chromium for the tests of the pages.
//   pick URL CHOICE...   chooses by keyboard, and prints the note and the pip or uv commands that the page then shows.
//                        A choice that starts with # is a link, which is opened in the same tab
//   details URL CHOICE...   likewise, but opens what is folded away, and prints those blocks as a JSON list
//   copy URL             prints what the first Copy button copies, and checks what it does without a clipboard
//   crawl URL            checks the links and runs axe-core, saves screenshots, and prints the pages' text
const assert = require("node:assert");
const { execSync } = require("node:child_process");
const { chromium } = require("../.tools/node_modules/playwright-core");
const axe = require("../.tools/node_modules/axe-core");

const [mode, url, ...choices] = process.argv.slice(2);

async function choose(browser) {
  const page = await open(browser);
  for (const choice of choices) {
    if (choice.startsWith("#")) {
      await page.evaluate(hash => new Promise(done => { addEventListener("hashchange", done); location.hash = hash; }), choice);
    } else {
      await page.getByLabel(choice, { exact: true }).press("Space");
    }
  }
  return page;
}

async function pick(browser) {
  const page = await choose(browser);
  const commands = () => page.locator("#note:not(:empty), #offers pre:visible").allInnerTexts();
  const shown = await commands();
  await page.reload();
  assert.deepEqual(await commands(), shown, "the choice is lost on reload");
  for (const command of shown) console.log(command);
}

async function details(browser) {
  const page = await choose(browser);
  for (const summary of await page.locator("section:has(#picker) summary:visible").all()) await summary.click();
  console.log(JSON.stringify(await page.locator("details pre:visible").allInnerTexts()));
}

async function copy(browser) {
  const page = await open(browser, { permissions: ["clipboard-read", "clipboard-write"] });
  const button = page.locator(".command button:visible").first();
  await button.click();
  await page.getByRole("button", { name: "Copied" }).waitFor();
  const copied = await page.evaluate(() => navigator.clipboard.readText());
  await page.evaluate(() => Object.defineProperty(navigator, "clipboard", { value: undefined }));
  await button.click();
  await page.getByRole("button", { name: "Selected" }).waitFor();
  assert.equal(await page.evaluate(() => getSelection().toString().trim()), copied);
  console.log(copied);
}

// LOGIN=USER:PASSWORD answers the server's challenge.
async function open(browser, options) {
  const [username, password] = process.env.LOGIN?.split(":") ?? [];
  const page = await browser.newPage({ httpCredentials: username && { username, password }, ...options });
  page.on("pageerror", error => assert.fail(error));
  assert((await page.goto(url)).ok(), url);
  return page;
}

async function crawl(browser) {
  const looks = { desktop: [1200, "light"], phone: [375, "dark"] };
  for (const [look, [width, colorScheme]] of Object.entries(looks)) {
    const page = await browser.newPage({ viewport: { width, height: 900 }, colorScheme });
    page.on("request", request => assert(request.url().startsWith(url), request.url()));
    page.on("pageerror", error => assert.fail(error));
    for (const [name, path] of Object.entries({ front: "", night: "nights/2026-06-20/", hostile: "nights/2026-06-11/", plots: "nights/plots.html" })) {
      await page.goto(`${url}/${path}`);
      await page.evaluate(axe.source);
      const { violations } = await page.evaluate(() => axe.run());
      assert.deepEqual(violations.map(found => `${look} ${name} ${found.id}: ${found.nodes[0].html}`), []);
      assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${look} ${name} is too wide`);
      assert.notEqual(await page.title(), "hacked");
      await page.screenshot({ path: `${name}-${look}.png`, fullPage: true });
    }
  }
  const plain = await browser.newPage({ javaScriptEnabled: false });
  const seen = new Set([`${url}/index.html`]);
  for (const address of seen) {
    if (!address.endsWith("index.html") || address.includes("simple/")) {
      assert((await fetch(address, { method: "HEAD" })).ok, address);
      continue;
    }
    assert((await plain.goto(address)).ok(), address);
    console.log(await plain.innerText("body"));
    for (const link of await plain.locator("a").evaluateAll(links => links.map(link => link.href))) seen.add(link.split("#")[0]);
  }
  assert(seen.size > 1000);
}

(async () => {
  const executablePath = execSync("command -v chromium").toString().trim();
  const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
  try {
    await { pick, details, copy, crawl }[mode](browser);
  } finally {
    await browser.close();
  }
})();
