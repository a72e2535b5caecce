// Experiments: what each shows, and the forms that start, widen, promote and stop them.

import { call, element, part, tableRows } from "./dom.js";

/**
 * @typedef {object} Experiment
 * @property {string} name
 * @property {string} kind
 * @property {string} state
 * @property {string | null} reason
 * @property {string} verdict
 * @property {number} started_ms
 * @property {number} share
 * @property {{arm: string, assigned: number, measured: number}[]} arms
 * @property {{cells: string[], verdict: string}[]} differences
 * @property {{hook: string, questions: number, disagreements: number, faults: number, mean_fuel: number}[]} hooks
 * @property {string[]} warnings
 * @property {string[]} notes
 * @typedef {{hook: string, app: string, question: string, running: string, candidate: string}} Disagreement
 */

const ENDED_SHOWN = 3;
const DISAGREEMENTS_SHOWN = 5;

/** Each is made once, so that a refresh does not take the field that someone is typing in. */
const cards = /** @type {Map<string, HTMLElement>} */ (new Map());

/** @param {Experiment} experiment */
const pathOf = ({ name }) => `experiments/${encodeURIComponent(name)}`;

/** @param {HTMLElement} form @param {(data: FormData, button: string) => Promise<unknown>} send */
function onSubmit(form, send) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      part("outcome").textContent = "";
      await send(
        new FormData(/** @type {HTMLFormElement} */ (form)),
        event.submitter?.textContent ?? "",
      );
      await drawExperiments();
    } catch (error) {
      part("outcome").textContent = error instanceof Error ? error.message : `${error}`;
    }
  });
}

/** @param {Experiment} experiment */
function controls(experiment) {
  const share = {
    name: "share",
    type: "number",
    step: "any",
    value: experiment.share,
    ariaLabel: "Share",
  };
  const buttons = ["Set share", "Promote", "Stop"].map((label) => element("button", [label]));
  const form = element("form", [Object.assign(element("input", []), share), ...buttons]);
  onSubmit(form, async (data, button) => {
    if (button === "Set share") {
      await call("PUT", `${pathOf(experiment)}/share`, { share: Number(data.get("share")) });
    } else if (confirm(`${button} ${experiment.name}?`)) {
      await call("POST", `${pathOf(experiment)}/${button.toLowerCase()}`, {});
    }
  });
  return form;
}

/** @param {string[]} headings @param {import("./dom.js").Content[][]} rows */
const tableIfAny = (headings, rows) =>
  rows.length ? [element("table", tableRows(headings, rows))] : [];

/** @param {Experiment} experiment @param {boolean} latest */
async function findings(experiment, latest) {
  const { name, kind, state, reason, share, arms, differences, hooks } = experiment;
  /** @type {{disagreements: Disagreement[]}} */
  const { disagreements } =
    kind === "shadow" && latest
      ? await call("GET", `${pathOf(experiment)}/disagreements`)
      : { disagreements: [] };
  const sizes = arms.map(
    ({ arm, assigned, measured }) => `${arm}: ${measured} of ${assigned} measured`,
  );
  return [
    element("h3", [`${name}: ${kind}, ${state}`]),
    element("p", [experiment.verdict]),
    element(
      "p",
      [[`share ${share}`, ...sizes, reason ?? []].flat().join("; ")],
      state === "halted" ? "warning" : "note",
    ),
    ...experiment.warnings.map((text) => element("p", [text], "warning")),
    ...tableIfAny(
      ["Metric", "Control", "Candidate", "Change", "95% interval", "Verdict"],
      differences.map(({ cells, verdict }) => [
        ...cells,
        element("span", [verdict.replaceAll("-", " ")], verdict),
      ]),
    ),
    ...tableIfAny(
      ["Hook", "Questions", "Disagreements", "Faults", "Mean fuel"],
      hooks.map((h) => [
        h.hook,
        ...[h.questions, h.disagreements, h.faults, h.mean_fuel].map((n) => n.toFixed(0)),
      ]),
    ),
    ...tableIfAny(
      ["App", "Question", "Running policy", "Shadow"],
      disagreements
        .slice(-DISAGREEMENTS_SHOWN)
        .map((d) => [d.app, d.question, d.running, d.candidate]),
    ),
    ...experiment.notes.map((text) => element("p", [text], "note")),
  ];
}

export async function drawExperiments() {
  /** @type {Experiment[]} */
  const all = (await call("GET", "experiments")).experiments;
  const ended = all.filter(({ state }) => state !== "running").slice(-ENDED_SHOWN);
  const shown = all.filter((own) => own.state === "running" || ended.includes(own));
  const keys = shown.map(({ name, started_ms }) => `${started_ms} ${name}`);
  for (const [index, experiment] of shown.entries()) {
    const latest = all.findLast(({ name }) => name === experiment.name) === experiment;
    const content = await findings(experiment, latest);
    const card =
      cards.get(keys[index]) ?? element("article", [element("div", []), controls(experiment)]);
    if (!card.isConnected) part("experiments").prepend(card);
    cards.set(keys[index], card);
    card.firstElementChild?.replaceChildren(...content);
    if (experiment.state !== "running") card.querySelector("form")?.remove();
  }
  for (const [key, card] of cards) {
    if (!keys.includes(key) && cards.delete(key)) card.remove();
  }
}

/** @param {File} file @returns {Promise<string>} */
const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(`${reader.result}`.split(",")[1]);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

onSubmit(part("proposal"), async (data) => {
  /** @param {string} field */
  const text = (field) => `${data.get(field)}`.trim() || undefined;
  /** @param {string} field @param {string} separator */
  const list = (field, separator) =>
    text(field)
      ?.split(separator)
      .map((item) => item.trim()) ?? [];
  /** @param {string} field */
  const millis = (field) => (text(field) ? Math.round(1000 * Number(text(field))) : undefined);
  const file = /** @type {File} */ (data.get("component"));
  const own = file.size
    ? [{ name: file.name.replace(/\.wasm$/, ""), component: await base64(file) }]
    : [];
  const settings = JSON.parse(text("settings") ?? "{}");
  const policies = [...own, ...list("set", "+").map((name) => ({ name }))];
  await call("POST", "experiments", {
    name: text("name"),
    kind: text("kind"),
    policies: policies.map((policy, index) => (index === 0 ? { ...policy, settings } : policy)),
    share: text("share") && Number(text("share")),
    queue: text("queue"),
    metric: text("metric"),
    guardrails: list("guardrails", ","),
    window_ms: millis("window"),
    washout_ms: millis("washout"),
  });
});
