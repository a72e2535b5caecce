// Six apps that wait for six causes, small amounts, long ids, and a faulty policy.

const assert = require("node:assert");
const { api, args, DESKTOP, HOSTILE, withConsole } = require("./harness.cjs");

const [longId] = args;

withConsole(DESKTOP, async (page, { open, shown, follow, field, press }) => {
  await shown("misbehaving-trap was ejected");
  await shown("this policy traps on purpose");
  await shown("1 app cannot start: too-large");
  await shown("1 app cannot start: gang-too-large");
  await shown("dev is under its guarantee");
  for (const [app, cause, detail] of [
    [HOSTILE, "no-node", "larger than every node"],
    ["picky", "no-match", " or nvme"],
    [
      "notebook",
      "queue-maximum",
      "dev allows 65.6 GiB; 63 GiB is in use, and this would add 3 GiB",
    ],
    ["training", "gang-never-fits", "It needs 500"],
    [
      "greedy",
      "app-limit",
      "Its own limit allows 4 GiB; 4 GiB is in use, and this would add 2 GiB",
    ],
    [longId, "refused-by-policy", "Refused by cheapest"],
  ]) {
    await open("apps", "Apps");
    assert.ok((await page.locator("tr", { hasText: app }).innerText()).includes(cause));
    await follow(app);
    await shown(detail);
  }

  await open("apps/search", "search");
  await follow("See scores");
  await shown("is placed");
  await shown("from best-fit");
  await open("apps/greedy", "greedy");
  await field("node").fill("nowhere");
  await press("Show");
  await shown("There is no node nowhere");
  await shown("Why ask 1 waits");

  await open("apps", "Apps");
  await field("search").fill("ann");
  await field("search").press("Enter");
  await shown("1 to 1 of 1");
  await page.goBack();
  await shown("notebook");
  assert.strictEqual(await field("search").inputValue(), "");

  await open("queues", "Queues");
  await shown("0.4%");
  assert.match(await page.locator("tr", { hasText: "typo" }).innerText(), /on demand/);
  await open("apps?search=TINY", "Apps");
  await shown("4 MiB");

  // The id is whole, and stays selected while its row changes and moves.
  await open("apps?sort=-arrived", "Apps");
  const link = page.getByRole("link", { name: longId });
  const box = await link.boundingBox();
  assert.ok(box.height < 25 && (await link.evaluate((own) => own.scrollWidth <= own.clientWidth)));
  await link.selectText();
  await api("PUT", "apps/newcomer", {});
  await shown("newcomer");
  assert.strictEqual(await page.evaluate(() => `${getSelection()}`), longId);

  await open("policies", "Policies");
  await shown("of kind trap");
  await page.getByText("Backtrace", { exact: true }).click();
  await shown("rust_panic");
});
