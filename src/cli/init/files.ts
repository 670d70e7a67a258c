import { dirname } from "node:path";
import { accessOf, grant } from "../../drivers/file/access.js";
import { messageOf, StorageError, systemCode } from "../../model/errors.js";
import { using } from "../../util/descriptors.js";

/** Creates a file that only its user can read, and its folder likewise. Returns false if the file was there. */
export async function createPrivately(path: string, text: string): Promise<boolean> {
  const { default: fs } = await import("fs-extra");
  let isOpened = false;
  try {
    fs.ensureDirSync(dirname(path), 0o700);
    const access = accessOf(path);
    using(fs.openSync(path, "wx", 0o600), (file) => {
      isOpened = true;
      grant(file, access);
      fs.writeFileSync(file, text);
      fs.fsyncSync(file);
    });
    return true;
  } catch (error) {
    if (systemCode(error) === "EEXIST" && (error as NodeJS.ErrnoException).syscall === "open") return false;
    // Half a file would be kept by the next try.
    if (isOpened) fs.removeSync(path);
    throw new StorageError(
      `cannot create ${path}: ${messageOf(error)}`,
      "Nothing was overwritten. Check that this user can write there, or choose another folder with --home.",
    );
  }
}
