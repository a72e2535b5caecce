// The parts of the HTTP API's answers that the console reads. Only the type checker uses this file.

export type Content = string | Node | null | false | undefined | Content[];
export type Amounts = Record<string, number>;

export interface Route {
  path: string[];
  query: Record<string, string>;
}

/** What a page gives to be drawn. */
export interface View {
  title: string;
  content: Content;
}

export interface Page<T> {
  as_of_ms: number;
  total: number;
  offset: number;
  states: Record<string, number>;
  items: T[];
}

export interface Policy {
  name: string;
  version: string;
  digest: string | null;
  settings: object;
  hooks: string[];
  weight?: number;
  members?: Policy[];
}

export interface Status {
  now_ms: number;
  nodes: number;
  apps: number;
  containers: { live: number; pending: number };
  capacity: Amounts;
  charge: Amounts;
  revision: number;
  policies: Record<string, Policy>;
  warnings: string[];
  link?: { warnings: string[] };
}

export interface TimelinePoint {
  at_ms: number;
  shares: Record<string, number>;
  pending: number;
  grants: number;
  mean_wait_ms: number;
  longest_wait_ms: number;
}

export interface NodeView {
  name: string;
  rack: string;
  state: string;
  fullest: string | null;
  share: number;
  containers: number;
}

export interface NodeDetail extends NodeView {
  capacity: Amounts;
  charge: Amounts;
  labels: Record<string, string>;
  taints: string[];
  signals: Record<string, number>;
  reserved_for: string[];
  placed: Page<Container>;
}

export interface AppView {
  name: string;
  queue: string;
  user: string | null;
  importance: number;
  state: string;
  cause: string | null;
  misfit: string | null;
  containers: number;
  charge: Amounts;
  pending: number;
  waited_ms: number | null;
  arrived_ms: number;
}

export interface AppDetail extends AppView {
  placed: Page<Container>;
}

export interface Container {
  container: string;
  app: string;
  node: string;
  stage: string;
  size: Amounts;
  change: string | null;
  revision: number;
  policy: string | null;
  locality: string;
  granted_ms: number;
}

export interface Queue {
  name: string;
  listed: boolean;
  draining: boolean;
  apps: number;
  used: Amounts;
  share: number;
  guaranteed: Amounts;
  guaranteed_share: number;
  max: Amounts | null;
  borrowed: Amounts;
  pending: number;
  under_guarantee_ms: number;
  under_guarantee_since_ms: number | null;
  user_max: Amounts | null;
  user_max_apps: number | null;
  user_limit: Amounts | null;
  users: { user: string | null; apps: number; used: Amounts; pending: number }[];
}

export interface Verdict {
  node: string;
  locality: string;
  rule: string | null;
  score: number | null;
  parts?: { policy: string; weight: number; score: number | null }[];
}

export interface Gang {
  min: number;
  members: number;
  need: number;
  with_room: number;
  lacks: Amounts;
  within: string | null;
}

export interface LabelRule {
  key: string;
  values: string[];
  not: boolean;
}

export interface AskExplanation {
  waiting: { ask: number; pending: number; size: Amounts; waited_ms: number };
  cause: string;
  misfit: string | null;
  constraints: { requires: LabelRule[]; tolerates: string[] } | null;
  limit: {
    queue: string | null;
    for_each_user: boolean;
    max: Amounts;
    used: Amounts;
    reserved: Amounts;
    wants: Amounts;
  } | null;
  ruled_out: Record<string, number>;
  top: Verdict[];
  node: Verdict | null;
  gang: Gang | null;
  protected: boolean;
  expected_start_ms: number | null;
  behind: string | null;
  order_key: number | null;
  reserved_node: string | null;
  nominated: { node: string; containers: number }[];
  preemption_obstacle: string | null;
}

export interface Preemption {
  container: string;
  app: string;
  node: string;
  taker: string;
  rule: string;
  policy: string;
  revision: number;
  at_ms: number;
  only_observed: boolean;
}

export interface Explanation {
  arm: string;
  asks: AskExplanation[];
  placed?: { ask: number; size: Amounts; on_node: number; node: Verdict; top: Verdict[] }[];
  short_gangs: { ask: number; min: number; launched: number; deadline_ms: number }[];
  preempted: Preemption[];
  victims: Preemption[];
  fault?: string;
}

export interface Revision {
  revision: number;
  at_ms: number;
  who: string;
  message: string;
  policies: Policy[];
  ejected: boolean;
}

export interface Fault {
  policy: string;
  kind: string;
  count: number;
  at_ms: number;
  ejected: boolean;
  message: string;
  backtrace: string[];
}

export interface Cost {
  policy: string;
  calls: number;
  seconds: number;
  fuel: number;
  memory_bytes: number;
}

export interface Swap {
  revision: number;
  changes: { hook: string; from: Policy; to: Policy }[];
}

export interface Experiment {
  id: number;
  name: string;
  kind: string;
  state: string;
  reason: string | null;
  window_ms: number;
  verdict: string;
  who: string;
  started_ms: number;
  policies: Policy[];
  share: number;
  queue: string | null;
  guardrails: string[];
  faults: number;
  last_fault: string | null;
  arms: { arm: string; assigned: number; measured: number }[];
  differences: { metric: string; low: number | null; cells: string[]; verdict: string }[];
  hooks: Record<"questions" | "disagreements" | "faults" | "mean_fuel" | "hook", number>[];
  warnings: string[];
  notes: string[];
}

export interface IntervalPoint {
  at_ms: number;
  mean: number;
  low: number;
  high: number;
}

export interface Disagreement {
  app: string;
  question: string;
  running: string;
  candidate: string;
}
