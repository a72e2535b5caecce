// The modules that the component's runtime supplies.

declare module "loomyard:policy/cluster@1.1.0" {
  const functions: import("./generated/wit.js").cluster.Functions;
  export default functions;
}

declare module "loomyard:policy/asks@1.1.0" {
  const functions: import("./generated/wit.js").asks.Functions;
  export default functions;
}

declare module "loomyard:policy/apps@1.1.0" {
  const functions: import("./generated/wit.js").apps.Functions;
  export default functions;
}

declare module "loomyard:policy/log@1.1.0" {
  const functions: import("./generated/wit.js").log.Functions;
  export default functions;
}
