// The executable's script. Node runs it once to make the snapshot, or at every start of an executable that has none.
import { main } from "../../src/main.ts";
import { exposeInternals, startSnapshotWith } from "./node-internals.ts";
import { warmUp } from "./warm-up.ts";

if (process.execArgv.includes("--experimental-sea-config")) {
  exposeInternals();
  startSnapshotWith(() => void main());
  void warmUp();
} else {
  void main();
}
