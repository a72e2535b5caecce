// Clicks through the dashboard's experiments. Arguments: the URL, an admin token and a component.

const assert = require("node:assert");
const { withPage } = require("./browser.cjs");

const [url, token, component] = process.argv.slice(2);
const HOSTILE = "<img src=x onerror=\"document.title='owned'\">";

async function clickThrough(page) {
  const field = (name) => page.locator(`#proposal [name=${name}]`);
  const press = (name) => page.getByRole("button", { name, exact: true }).click();
  const shown = (text) => page.getByText(text).first().waitFor();
  page.on("dialog", (dialog) => dialog.accept());
  await page.goto(`${url}/#token=${token}`);
  await page.getByText("Start one").click();

  await field("name").fill(HOSTILE);
  await field("set").fill("no-dealy");
  await press("Start");
  await shown("Did you mean `no-delay`?");
  await field("set").fill("no-delay");
  await press("Start");
  await shown(`${HOSTILE}: shadow, running`);
  await press("Stop");
  await shown("stopped by admin");

  await field("name").fill("packing");
  await field("kind").selectOption("switchback");
  await field("set").fill("");
  await field("component").setInputFiles(component);
  await field("guardrails").fill("faults>0, task_wait_ms.mean>+20%");
  await field("window").fill("0.1");
  await press("Start");
  await shown("no clear difference from the control");
  await page.locator("article [name=share]").fill("0.4");
  await press("Set share");
  await shown("share 0.4");
  if (process.env.SCREENSHOT)
    await page.screenshot({ path: `${process.env.SCREENSHOT}.experiments.png` });
  await press("Promote");
  await shown("packing: switchback, promoted");
  assert.strictEqual(await page.title(), "Loomyard");
}

withPage({ width: 1400, height: 1100 }, clickThrough);
