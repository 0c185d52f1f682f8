// Drives the console in Chromium.
// Usage: console.mjs TEAM_LINK HOSTILE_LINK EMPTY_LINK [SCREENSHOT_FOLDER]
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";

const require = createRequire(import.meta.url);
const { chromium } = require("playwright-core");
const axe = require("axe-core");

const [teamLink, hostileLink, emptyLink, screenshots] = process.argv.slice(2);
const LOOKS = [
  { name: "wide", size: { width: 1360, height: 900 }, colorScheme: "light" },
  { name: "narrow", size: { width: 375, height: 760 }, colorScheme: "dark" },
];

const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, "chromium"))
  .find(existsSync);
assert(executablePath, "chromium is not on the PATH");
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: LOOKS[0].size });
const faults = [];
let inspected = 0;
page.on("console", (message) => faults.push(`${page.url()}: ${message.text()}`));
page.on("pageerror", (error) => faults.push(`${page.url()}: ${error}`));
page.on("dialog", (dialog) => faults.push(`a script ran: ${dialog.message()}`) && dialog.dismiss());
page.on("request", (request) => {
  if (new URL(request.url()).hostname !== "127.0.0.1") faults.push(`asked for ${request.url()}`);
});

/** Checks the present page in each look. The driver's own scripts are not bound by its policy. */
async function inspect(name) {
  await page.waitForLoadState();
  assert.equal(await page.locator("script, iframe, [onerror], [style]:not([style='']), #injected").count(), 0, name);
  await page.evaluate(axe.source);
  for (const look of LOOKS.toReversed()) {
    await page.setViewportSize(look.size);
    await page.emulateMedia({ colorScheme: look.colorScheme });
    // Preloading would fetch the style sheet again, which the page's policy forbids.
    const { violations } = await page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })");
    for (const { id, impact, nodes } of violations) {
      faults.push(`${name}, ${look.name}: ${impact} ${id} at ${nodes[0].html}`);
    }
    const overflow = await page.evaluate("document.documentElement.scrollWidth - innerWidth");
    if (overflow > 0) faults.push(`${name}, ${look.name}: scrolls sideways by ${overflow}px`);
    if (screenshots) {
      await page.screenshot({ path: join(screenshots, `${name}-${look.name}.png`), fullPage: true, caret: "initial" });
    }
  }
  inspected += 1;
}

const texts = (selector) => page.locator(selector).allInnerTexts();
const section = (name) => page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name }).click();
const follow = (name) => page.getByRole("main").getByRole("link", { name }).first().click();

async function followTheRugPull() {
  await page.goto(teamLink);
  assert.equal(await page.evaluate("document.cookie"), "");
  await inspect("overview");

  // By keyboard alone: past the navigation, and on to the first thing that needs attention.
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  for (let tabs = 0; !(await texts(":focus"))[0].startsWith("git changed"); tabs += 1) {
    assert(tabs < 8, "the rug pull is not among the first links");
    await page.keyboard.press("Tab");
  }
  await Promise.all([page.waitForURL("**/queue/*"), page.keyboard.press("Enter")]);
  await inspect("rug-pull");
  assert.deepEqual(await texts(".title .badge"), ["critical"]);
  assert.match((await texts(".new ins")).join(), /<IMPORTANT>.*id_ed25519/);
  assert.doesNotMatch((await texts(".old")).join(), /IMPORTANT/);
  const [before, after] = await Promise.all([".old", ".new"].map((side) => page.locator(side).first().boundingBox()));
  assert(before.y === after.y && before.x < after.x, "the two sides are not side by side");
  assert.match((await texts(".command"))[0], /^consent approve --request \S+ --expect sha256:\w{64}$/);

  await follow(/^git$/);
  await inspect("server");
  await follow("What changed");
  await inspect("comparison");
}

async function filterTheLog() {
  await section("Log");
  await inspect("log");
  const [newest] = await texts("td[data-label=Entry]");
  await follow("Older");
  await page.waitForURL("**/log?before=*");
  assert.equal((await texts("td[data-label=Entry]"))[0], `#${Number(newest.slice(1)) - 50}`);
  await page.getByLabel("Server").fill("git");
  await page.getByLabel("Kind").selectOption("drift");
  await page.getByLabel("Since").fill("2d");
  await page.getByRole("button", { name: "Filter" }).click();
  await page.waitForURL("**/log?server=*");
  assert.deepEqual(await texts("td[data-label=Principal]"), ["dev-20", "dev-02", "dev-11"]);
  await inspect("log-filtered");
  await follow(/^#/);
  await inspect("entry");
}

async function seeTheRest() {
  await section("Servers");
  await inspect("servers");
  await follow(/^github$/);
  await inspect("server-revoked");
  await page.locator("a.digest").first().click();
  await inspect("subject");
  await section("Review");
  await inspect("queue");
  await follow(/^notion/);
  await inspect("request");
  await section("People");
  await inspect("people");
  await follow("security");
  await inspect("principal");
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.waitForURL("**/sign-in");
  await inspect("sign-in");
}

async function seeHostileText() {
  await page.goto(hostileLink);
  await inspect("hostile-overview");
  await follow(/changed since its approval/);
  await inspect("hostile-diff");
  assert.match((await texts(".new")).join(), /<script>alert\(1\)<\/script>/);
  assert((await texts("mark")).some((text) => text.includes("\\u{202e}")));
  await page.locator(".facts a.name").click();
  await inspect("hostile-server");

  // Were markup ever to get through, the policy would still stop it.
  const before = faults.length;
  await page.evaluate(`document.body.insertAdjacentHTML("beforeend", "<details open ontoggle='window.ran=1'>")`);
  while (faults.length === before) await page.waitForEvent("console");
  assert.match(faults.splice(before).join(), /Content Security Policy/);
  assert.equal(await page.evaluate("window.ran"), undefined);
}

try {
  await followTheRugPull();
  await filterTheLog();
  await seeTheRest();
  await seeHostileText();
  await page.goto(emptyLink);
  await inspect("empty");
  assert.deepEqual(faults, []);
  console.log(`${inspected} pages are sound`);
} finally {
  await browser.close();
}
