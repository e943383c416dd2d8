// What the npm package holds: this machine's executable, and the licences of what is inside it.
import path from "node:path";
import { ownArchitecture } from "./architectures.ts";
import { baseNode } from "./base-node.ts";
import { bundle, PROJECT } from "./bundle.ts";
import { packExecutable } from "./executable.ts";
import { writeNotices } from "./notices.ts";

const executable = path.join(PROJECT, "dist/host-local-gc");
const metafile = await bundle(`${executable}.cjs`);
writeNotices(path.dirname(executable), metafile, [baseNode(ownArchitecture())]);
await packExecutable(`${executable}.cjs`, executable);
