// Uploads and downloads, encoded as base64.

const CHUNK_BYTES = 3e6; // Jupyter drops a message of over 10 MB.

function decodeBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes;
}

// Yield the arguments of each `upload_chunk` request.
async function* readChunks(file) {
  for (let offset = 0; offset === 0 || offset < file.size; offset += CHUNK_BYTES) {
    const dataUrl = await new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve(reader.result);
      reader.onerror = () => reject(reader.error);
      reader.readAsDataURL(file.slice(offset, offset + CHUNK_BYTES));
    });
    yield { name: file.name, size: file.size, offset, chunk: dataUrl.split(",")[1] ?? "" };
  }
}

function downloadFile({ name, content }) {
  const href = URL.createObjectURL(new Blob([decodeBase64(content)]));
  createElement("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
