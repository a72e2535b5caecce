// Runs a test in Chromium, which resolves no name, and closes it afterwards.

const { execSync } = require("node:child_process");
const { chromium } = require("playwright-core");

exports.withPage = async (viewport, test) => {
  const browser = await chromium.launch({
    executablePath: execSync("command -v chromium").toString().trim(),
    args: ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  try {
    await test(await browser.newPage({ viewport }));
  } finally {
    await browser.close();
  }
};
