// The scenarios that reclaim, with a fifth of a core for the plugin. They assert the same outcomes as at full speed.
import { describe } from "node:test";
import { needs } from "../testbed/needs.js";

const SUITES = ["frees", "ghosts", "host-local", "inventory", "keeps"];

process.env.CPU_SHARE = "0.2";
for (const suite of SUITES) describe(suite, needs("slow-cpu"), () => import(`../scenarios/${suite}.test.js`));
