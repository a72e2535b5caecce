//! Internal to Loomyard: runs policy components on wasmtime.
