// Opens a camera or capture card, and sends its frames to the stream.

const FRAME_MS = 40;
const WIDEST = 854;
// Frames that the service can't take yet are better skipped here than encoded and dropped there.
const MOST_UNANSWERED = 2;

export const CAMERA_ADVICE = {
  NotAllowedError: "The browser blocks the camera. Allow it in the address bar, then start again.",
  NotFoundError: "No camera was found. Plug in a camera or capture card, then start again.",
  NotReadableError: "Another program is using the camera. Close it, then start again.",
};

export function openCamera(deviceId) {
  const video = { width: { ideal: 1280 }, ...(deviceId && { deviceId: { exact: deviceId } }) };
  return navigator.mediaDevices.getUserMedia({ video });
}

/** Streams until the returned socket closes. `onEnd` then gets a message for the user. */
export function streamVideo(video, { onResult, onEnd }) {
  const url = new URL("v1/stream", document.baseURI);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url);
  const canvas = document.createElement("canvas");
  const sentAt = new Map();
  let [count, encoding, problem] = [0, false, null];

  async function sendFrame() {
    const busy = encoding || sentAt.size >= MOST_UNANSWERED;
    if (busy || socket.readyState !== WebSocket.OPEN || !video.videoWidth) return;
    const scale = Math.min(1, WIDEST / video.videoWidth);
    canvas.width = Math.round(video.videoWidth * scale);
    canvas.height = Math.round(video.videoHeight * scale);
    canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
    sentAt.set(count++, performance.now());
    encoding = true;
    const jpeg = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.9));
    encoding = false;
    if (socket.readyState === WebSocket.OPEN) socket.send(jpeg);
  }

  const timer = setInterval(sendFrame, FRAME_MS);
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    const delayMs = performance.now() - sentAt.get(message.frame);
    for (const frame of sentAt.keys()) if (frame <= message.frame) sentAt.delete(frame);
    problem = message.detail;
    if (!problem) onResult(message, delayMs);
  };
  socket.onclose = () => {
    clearInterval(timer);
    onEnd(problem ?? "The connection to Lapsight was lost. Start again.");
  };
  return socket;
}
