// What has to be in the CNI folder for this very program to run there: one self-contained file.
import fs from "node:fs";

export interface Payload {
  /** The file's whole content. `install` compares it with what is there, and writes it to a draft. */
  readonly bytes: Buffer;
}

/** Through /proc, because the file that was started may have been replaced since. */
export async function loadPayload(): Promise<Payload> {
  return { bytes: await fs.promises.readFile("/proc/self/exe") };
}
