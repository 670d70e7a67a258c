import { accessSync } from "node:fs";

/** Whether this user has these rights to the path, such as `constants.W_OK`. */
export function hasRights(path: string, rights: number): boolean {
  try {
    accessSync(path, rights);
    return true;
  } catch {
    return false;
  }
}
