//! Which servers' certificates are trusted: those that the system trusts, and those in the user's own files.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

pub(super) fn tls_config(files: Vec<PathBuf>) -> Result<ClientConfig, Error> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier { files, provider: provider.clone(), own: OnceLock::new(), system: OnceLock::new() };
    let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(config.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

/// It loads certificates at the first handshake, so that plain HTTP works on a system that has none.
#[derive(Debug)]
struct Verifier {
    files: Vec<PathBuf>,
    provider: Arc<CryptoProvider>,
    own: OnceLock<(Vec<CertificateDer<'static>>, RootCertStore)>,
    system: OnceLock<Result<rustls_platform_verifier::Verifier, Error>>,
}

impl Verifier {
    fn read_files(&self) -> (Vec<CertificateDer<'static>>, RootCertStore) {
        let mut certificates = Vec::new();
        for file in &self.files {
            let known = certificates.len();
            certificates.extend(CertificateDer::pem_file_iter(file).into_iter().flatten().map_while(Result::ok));
            if certificates.len() == known {
                tracing::warn!("no certificate can be read from {}; it must be a PEM file", file.display());
            }
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        (certificates, roots)
    }
}

/// Whether `error` says only that the server's certificate is marked as an authority's, which is what
/// `openssl req -x509` makes. The dates are checked before that mark, so they were found right.
fn is_marked_as_authority(error: &Error) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(other)) if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)))
}

/// Whether `certificate` lists no DNS names and has `name` as its common name, which Node and curl accept.
fn has_only_common_name(certificate: &CertificateDer, name: &str) -> bool {
    const COMMON_NAME_OID: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];
    const UTF8_AND_PRINTABLE_STRING: [u8; 2] = [0x0c, 0x13];
    let Ok(parsed) = webpki::EndEntityCert::try_from(certificate) else { return false };
    let is_in_subject = |tag: u8| {
        let attribute = [&COMMON_NAME_OID[..], &[tag, name.len() as u8], name.as_bytes()].concat();
        memchr::memmem::find(parsed.subject(), &attribute).is_some()
    };
    parsed.valid_dns_names().next().is_none() && UTF8_AND_PRINTABLE_STRING.into_iter().any(is_in_subject)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (own, roots) = self.own.get_or_init(|| self.read_files());
        let parsed = ParsedCertificate::try_from(certificate)?;
        let algorithms = self.provider.signature_verification_algorithms.all;
        let is_in_own_file = own.iter().any(|own| own == certificate);
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms) {
            Ok(()) => {}
            Err(error) if is_in_own_file && is_marked_as_authority(&error) => {}
            Err(error) if is_in_own_file => return Err(error),
            Err(error) => {
                let system = self.system.get_or_init(|| rustls_platform_verifier::Verifier::new(self.provider.clone()));
                return system.as_ref().map_err(|_| error)?.verify_server_cert(certificate, chain, name, ocsp, now);
            }
        }
        if !(is_in_own_file && has_only_common_name(certificate, &name.to_str())) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
