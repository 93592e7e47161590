// Turns files into images that the server reads, and shows them. An image is {name, blob}.

import { element, iconButton } from "./dom.js";

const SERVER_TYPES = ["image/jpeg", "image/png", "image/webp"];
const MOST_PIXELS = 2048 * 2048; // Every turn sends the images again, and a camera's would soon fill a request.

export async function readImage(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not an image that this browser can read.`);
  });
  const scale = Math.min(1, Math.sqrt(MOST_PIXELS / (bitmap.width * bitmap.height)));
  if (scale === 1 && SERVER_TYPES.includes(file.type)) {
    // A copy, since a File stops being readable when it changes on the disk.
    return { name: file.name, blob: new Blob([await file.arrayBuffer()], { type: file.type }) };
  }
  const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  const type = file.type === "image/jpeg" ? file.type : "image/png";
  return { name: file.name, blob: await canvas.convertToBlob({ type, quality: 0.92 }) };
}

export function dataUrl({ blob }) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

export function picture({ name, blob }) {
  const src = URL.createObjectURL(blob);
  return element("img", { src, alt: name, onload: () => URL.revokeObjectURL(src) });
}

/** Shows the images in `strip`, each with a button that takes it out of the array and calls `removed`. */
export function showRemovable(strip, images, removed) {
  const thumbnails = images.map((image, index) => {
    const remove = iconButton("close", `Remove ${image.name}`, () => {
      images.splice(index, 1);
      showRemovable(strip, images, removed);
      removed();
    });
    return element("div", { className: "removable" }, picture(image), remove);
  });
  strip.replaceChildren(...thumbnails);
}
