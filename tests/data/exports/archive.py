"""Writes pictures as a hospital's archive keeps them: in PDF and in DICOM."""

import io

import numpy as np
import pydicom
import pypdfium2 as pdfium
from pydicom import uid
from pydicom.encaps import encapsulate

NAME = "Quillfeather^Odalys"


def write_pdf(path, *pages, rotation=0):
    """Each A4 page is a list of an image, and the left, bottom and width that it is placed at."""
    document = pdfium.PdfDocument.new()
    for placed in pages:
        page = document.new_page(595, 842)
        for image, left, bottom, width in placed:
            bitmap = pdfium.PdfImage.new(document)
            bitmap.set_bitmap(pdfium.PdfBitmap.from_pil(image))
            height = width * image.height / image.width
            bitmap.set_matrix(pdfium.PdfMatrix().scale(width, height).translate(left, bottom))
            page.insert_obj(bitmap)
        page.gen_content()
        page.set_rotation(rotation)
    document.save(path)
    document.close()
    return path


def write_dicom(path, content, colours="RGB", *, bits=8, syntax=None, **tags):
    """`content` is an array, the bytes of a PDF, or an image to store as JPEG."""
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2.3"
    dataset.PatientName = NAME
    if isinstance(content, bytes):
        dataset.SOPClassUID, dataset.EncapsulatedDocument = uid.EncapsulatedPDFStorage, content
    else:
        dataset.set_pixel_data(np.asarray(content), colours, bits, generate_instance_uid=False)
    if hasattr(content, "save"):
        content.save(stream := io.BytesIO(), "JPEG", quality=90)
        dataset.PixelData = encapsulate([stream.getvalue()])
        dataset.PhotometricInterpretation = "YBR_FULL_422"
        syntax = syntax or uid.JPEGBaseline8Bit
    dataset.file_meta.TransferSyntaxUID = syntax or uid.ExplicitVRLittleEndian
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)
    return path
