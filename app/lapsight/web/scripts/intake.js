// Takes the files that are dropped anywhere on the page or chosen, and sends each where it belongs.

import { ServiceError } from "./api.js";
import { clearNotice, showNotice } from "./notice.js";
import { arrangeParts } from "./parts.js";
import { analyzePicture } from "./picture.js";
import { createUploader } from "./upload.js";

const LARGEST_UNTYPED_PICTURE = 64 * 2 ** 20;

/** Holds the last `picture`, and fires `uploaded` for each new job. */
export function createIntake(panel) {
  const upload = createUploader(panel);
  const intake = Object.assign(new EventTarget(), { picture: null, take });

  async function take(files) {
    clearNotice();
    if (files.length > 1 && files.some(isPicture)) {
      return showNotice("Choose one picture at a time, or the video files of a recording.");
    }
    if (files.length === 1 && (await showAsPicture(files[0]))) return;
    const recordings = files.length > 1 ? await arrangeParts(files) : [files];
    await Promise.all(recordings.map((parts) => send(parts, recordings.length === 1)));
  }

  /** A file of no known type, as DICOM often is, counts as a picture if the service reads it. */
  async function showAsPicture(file) {
    const maybe = !file.type.startsWith("video/") && file.size <= LARGEST_UNTYPED_PICTURE;
    if (!isPicture(file) && !maybe) return false;
    try {
      intake.picture = { file, result: await (await analyzePicture(file)).json() };
    } catch (error) {
      if (error instanceof ServiceError && error.status === 415 && !isPicture(file)) return false;
      throw error;
    }
    location.hash = `#/picture/${Date.now()}`;
    return true;
  }

  async function send(parts, open) {
    const from = location.hash;
    const job = await upload(parts);
    if (job && open && location.hash === from) location.hash = `#/operations/${job.id}`;
    else if (job) intake.dispatchEvent(new Event("uploaded"));
  }

  addEventListener("dragover", (event) => {
    event.preventDefault();
    document.body.classList.toggle("dropping", event.dataTransfer.types.includes("Files"));
  });
  addEventListener("dragleave", () => document.body.classList.remove("dropping"));
  addEventListener("drop", (event) => {
    event.preventDefault();
    document.body.classList.remove("dropping");
    if ([...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory)) {
      showNotice("That is a folder. Open it and drop the video files themselves.");
    } else if (event.dataTransfer.files.length) {
      take([...event.dataTransfer.files]);
    }
  });
  return intake;
}

const isPicture = (file) => file.type.startsWith("image/");
