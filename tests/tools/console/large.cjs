// 10,500 nodes, of which one is full, and 133 queues, of which the last is the busiest and seven are starved.

const { DESKTOP, withConsole } = require("./harness.cjs");

withConsole(DESKTOP, async (_, { open, shown, follow, field, press }) => {
  await shown("2 more queues under guarantee");
  await follow("node-10321");
  await shown("hog");

  await open("nodes?sort=name", "Nodes");
  await shown("1 to 50 of 10,500 nodes");
  await follow("Last");
  await shown("10,451 to 10,500 of 10,500 nodes");
  await shown("node-10499");
  await field("search").fill("NODE-0777");
  await press("Search");
  await shown("1 to 10 of 10 nodes");

  await open("queues", "Queues");
  await shown("1 to 50 of 133 queues");
  await follow("Used");
  await shown("q132");
  await open("queues?sort=size", "This address is not valid");
});
