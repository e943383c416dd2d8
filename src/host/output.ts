// Straight to the descriptor: process.stdout would load the stream modules on every pod start.
import fs from "node:fs";
import { errnoOf } from "../core/errors.ts";
import { printable } from "../core/text.ts";
import { PROGRAM } from "../core/versions.ts";
import { blockBriefly } from "./clock.ts";

function writeAll(descriptor: number, text: string): void {
  const bytes = Buffer.from(text);
  for (let written = 0; written < bytes.length;) {
    try {
      written += fs.writeSync(descriptor, bytes, written);
    } catch (error) {
      // Otherwise the reader has gone, and there is nobody left to tell.
      if (errnoOf(error) !== "EAGAIN") return;
      blockBriefly();
    }
  }
}

export const writeStdout = (text: string): void => writeAll(1, text);
export const writeStderr = (text: string): void => writeAll(2, text);

export const logLine = (message: string): void => writeStderr(`${PROGRAM}: ${printable(message)}\n`);
