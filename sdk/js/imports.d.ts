// The modules that the component's runtime supplies.

declare module "loomyard:policy/cluster@1.0.0" {
  const functions: import("./generated/wit.js").cluster.Functions;
  export default functions;
}

declare module "loomyard:policy/asks@1.0.0" {
  const functions: import("./generated/wit.js").asks.Functions;
  export default functions;
}

declare module "loomyard:policy/log@1.0.0" {
  const functions: import("./generated/wit.js").log.Functions;
  export default functions;
}
