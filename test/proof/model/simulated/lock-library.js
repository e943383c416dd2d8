// proper-lockfile keeps one table of locks for each process, by their names. So each simulated process uses other names.
import lockfile from "proper-lockfile";
import { currentProcess } from "./processes.ts";

export default { lockSync: (name, options) => lockfile.lockSync(`${name} ${currentProcess().pid}`, options) };
