/** Node's `Buffer`, for signatures that the published types reach. A program without Node's types sees a Uint8Array. */
export type Bytes = typeof globalThis extends { Buffer: { isBuffer(value: unknown): value is infer NodeBuffer } }
  ? NodeBuffer
  : Uint8Array;
