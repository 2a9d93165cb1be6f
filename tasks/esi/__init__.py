"""The Ectasia Screening Index, estimated from raw Casia2 scans."""
