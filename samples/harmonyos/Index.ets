// Classifies a picture from the app's rawfile folder, which also holds model.omf and verify.pem.

import { image } from '@kit.ImageKit';
import { util } from '@kit.ArkTS';
import omforge, { Model } from 'libomforge.so';

@Entry
@Component
struct Index {
  @State answer: string = '';
  private model?: Model;

  async aboutToAppear() {
    const resources = getContext(this).resourceManager;
    const verifyKey = util.TextDecoder.create().decodeToString(await resources.getRawFileContent('verify.pem'));
    const file = await resources.getRawFd('model.omf');
    try {
      // For an encrypted model, add decryptKey: omforge.deriveKey(seed, appId).
      this.model = await omforge.load(file, { verifyKey: verifyKey, threads: 2 });
    } catch (error) {
      this.answer = (error as Error).message;
    } finally {
      await resources.closeRawFd('model.omf');
    }
  }

  aboutToDisappear() {
    this.model?.close();
  }

  async classify(model: Model) {
    const file = await getContext(this).resourceManager.getRawFileContent('picture.jpg');
    const picture = await image.createImageSource(file.buffer)
      .createPixelMap({ desiredPixelFormat: image.PixelMapFormat.RGBA_8888 });
    const size = (await picture.getImageInfo()).size;
    const pixels = new ArrayBuffer(picture.getPixelBytesNumber());
    await picture.readPixelsToBuffer(pixels);

    const result = await model.runFrame({ pixels: pixels, format: 'rgba', width: size.width, height: size.height });
    const scores = Array.from(result.outputs[0] as Float32Array);
    this.answer = model.classNames[scores.indexOf(Math.max(...scores))];
  }

  build() {
    Column({ space: 16 }) {
      Text(this.answer).fontSize(24)
      Button('Classify').onClick(() => {
        if (this.model) {
          this.classify(this.model);
        }
      })
    }
  }
}
