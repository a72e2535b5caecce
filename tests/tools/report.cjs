// Looks at reports on a desktop, on a phone and on paper. Arguments: the files.

const assert = require("node:assert");
const { withPage } = require("./browser.cjs");

// An A4 page is 718 px wide inside the usual margins.
const VIEWS = [
  { name: "desktop", media: "screen", width: 1280 },
  { name: "tablet", media: "screen", width: 880 },
  { name: "phone", media: "screen", width: 390 },
  { name: "print", media: "print", width: 718 },
];

// Runs in the page. Returns the text of each figure that is hidden, clipped or past the edge.
function unreadable(width) {
  const cells = document.querySelectorAll("h1, dd, .legend span, td:not(.scale, .set, :empty)");
  const isCut = (cell) => {
    const box = cell.getBoundingClientRect();
    return box.width === 0 || box.right > width || cell.scrollWidth > cell.clientWidth + 1;
  };
  return [...cells].filter(isCut).map((cell) => cell.textContent);
}

// Runs in the page. A browser leaves out backgrounds when it prints, unless it is told not to.
function unprintedColours() {
  const swatches = [...document.querySelectorAll(".legend i, .stack i")];
  return swatches.filter((swatch) => getComputedStyle(swatch).printColorAdjust !== "exact").length;
}

async function look(page, file, { name, media, width }) {
  const where = `${file} in the view ${name}`;
  await page.setViewportSize({ width, height: 900 });
  await page.emulateMedia({ media });
  await page.goto(`file://${file}`);
  if (process.env.SCREENSHOT) {
    const path = `${process.env.SCREENSHOT}.${file.split("/").pop()}.${name}.png`;
    await page.screenshot({ path, fullPage: true });
  }
  assert.ok((await page.locator(".change, .figures dd").count()) > 5, where);
  assert.ok((await page.locator(".stack i").count()) >= 3, where);
  assert.deepStrictEqual(await page.evaluate(unreadable, width), [], where);
  assert.strictEqual(await page.evaluate(() => document.documentElement.scrollWidth), width, where);
  assert.strictEqual(await page.evaluate(unprintedColours), 0, where);
}

withPage({ width: 1280, height: 900 }, async (page) => {
  for (const file of process.argv.slice(2)) {
    for (const view of VIEWS) await look(page, file, view);
  }
});
