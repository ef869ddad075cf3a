# The first certificate ends on 2027-12-30, and the second on 2027-04-01.
defaults:
  time: 2027-01-15T00:00:00Z
  objects:
    - kind: Secret
      metadata: {name: web-tls}
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBSDCB+6ADAgECAhRwC7AmHZ/oHWYpFthIOL84eLBw1jAFBgMrZXAwGjEYMBYG
          A1UEAwwPd2ViLmV4YW1wbGUuY29tMB4XDTI2MTIzMDA2NDY0M1oXDTI3MTIzMDA2
          NDY0M1owGjEYMBYGA1UEAwwPd2ViLmV4YW1wbGUuY29tMCowBQYDK2VwAyEAq8Nu
          lGKI8UWowfvzVV8UPVJSuHqcMfNZdacTAD2AAu+jUzBRMB0GA1UdDgQWBBTcybnG
          VzIdYLUKErDbfnOsVCkmsjAfBgNVHSMEGDAWgBTcybnGVzIdYLUKErDbfnOsVCkm
          sjAPBgNVHRMBAf8EBTADAQH/MAUGAytlcANBAPyc8wkHH9r1Mb5veXLLdgWZ8k6h
          su80z+7FkUU/u4nDCggqCXXTr42kzHYfAmPxhyzlH1tHEdA3nG3Y4PfAsQI=
          -----END CERTIFICATE-----
          -----BEGIN CERTIFICATE-----
          MIIBPjCB8aADAgECAhQdap3NzYOqGF/OhZ52Sl2gbMJ/lzAFBgMrZXAwFTETMBEG
          A1UEAwwKZXhhbXBsZS1jYTAeFw0yNjEyMzAwNjQ2NDNaFw0yNzA0MDEwNjQ2NDNa
          MBUxEzARBgNVBAMMCmV4YW1wbGUtY2EwKjAFBgMrZXADIQDj7ANFOH6qPXc8gR6p
          7URQyK6z4r1sU/5AUtiLQrnvTqNTMFEwHQYDVR0OBBYEFEFi3izoIUlGM7k8/ijG
          LaPJCDgMMB8GA1UdIwQYMBaAFEFi3izoIUlGM7k8/ijGLaPJCDgMMA8GA1UdEwEB
          /wQFMAMBAf8wBQYDK2VwA0EAwTQmYRcLcRYlrHIBmMENJltnY0ed4umpXDtPXN79
          d0iotAd7n/5xxBQf9bjpomjJEcuyiqleR1By2Hmx90zzCA==
          -----END CERTIFICATE-----
    - {kind: Secret, metadata: {name: login}, stringData: {password: first-password}}
cases:
  - name: a chain is reported from three weeks before its first certificate ends
    steps:
      - {event: cron, expect: {result: [], changes: []}}
      - time: 2027-03-15T00:00:00Z
        event: cron
        expect:
          result: [{metadata: {name: web-tls}, subject: CN=example-ca}]
          changes: [{verb: create, resource: events}]

  - name: a broken certificate fails the run, and hides no other
    time: 2027-03-15T00:00:00Z
    objects:
      - kind: Secret
        metadata: {name: broken}
        stringData: {tls.crt: "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"}
    steps:
      - {event: cron, expect: {error: {message: default/broken}, result: [{metadata: {name: web-tls}, subject: CN=example-ca}]}}
