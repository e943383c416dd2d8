import path from "node:path";
import { bundle, PROJECT } from "./bundle.ts";
import { packExecutable } from "./executable.ts";

const executable = path.join(PROJECT, "dist/host-local-gc");
await bundle(`${executable}.cjs`);
await packExecutable(`${executable}.cjs`, executable);
console.log(`built ${path.relative(PROJECT, executable)}`);
