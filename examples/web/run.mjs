// Runs the module under Node:  node run.mjs web.wasm
import { readFile } from "node:fs/promises";

/** @type {WebAssembly.WebAssemblyInstantiatedSource} */
const { instance } = await WebAssembly.instantiate(await readFile(process.argv[2]));
console.log(instance.exports.loss_after(300));
