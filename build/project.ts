// The checkout that is being built.
import path from "node:path";

export const PROJECT = path.resolve(import.meta.dirname, "..");
