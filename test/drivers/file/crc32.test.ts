import { crc32 as zlibCrc32 } from "node:zlib";
import { expect, test } from "vitest";
import { crc32 } from "../../../src/drivers/file/crc32.js";

test("checksums are zlib's, both before and after a process has summed enough to load it", () => {
  const everyByte = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
  let previous = 0;
  for (let round = 0; round < 200; round++) {
    for (const data of [everyByte.subarray(round), `Grüße 🙂 ${round}`]) {
      const expected = zlibCrc32(data, previous);
      previous = crc32(data, previous);
      expect(previous).toBe(expected);
    }
    expect(crc32(new Uint8Array(), previous)).toBe(previous);
  }
});
