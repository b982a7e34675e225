# The probe dials only a port of this test, on loopback.
It 'names what is in the way on a free host' {
    $Fake.Services.kubelet = @{ Name = 'kubelet' }
    New-Folder 'C:\k'
    $sent = Get-Report (New-Request @{ services = 'kubelet', 'containerd'; folders = 'C:\k', 'C:\none' })
    Assert-Equal @('the service kubelet', 'the folder C:\k') $sent.conflicts
    Assert-Equal @('192.0.2.11', 20348, $null) @($sent.defaultAddress, $sent.build, $sent.install)
}

It 'reports the record of a taken host as JSON that 5.1 writes too' {
    New-HostOnTrial
    $sent = ConvertTo-Json -InputObject (Get-Report (New-Request)) -Depth 10 | ConvertFrom-Json
    Assert-Equal @('me', 'r1', 'starting', @(), @()) @($sent.install.owner, $sent.install.trial, $sent.install.activity, $sent.install.binaries, $sent.conflicts)
}

It 'reports a failure only for a port that is closed' {
    $listener = [Net.Sockets.TcpListener]::new([Net.IPAddress]::Loopback, 0)
    $listener.Start()
    $probing = New-Request @{ probe = '127.0.0.1', $listener.LocalEndpoint.Port }
    Assert-Equal $false (Get-Report $probing).ContainsKey('apiFailure')
    $listener.Stop()
    Assert-Like '*refused*' (Get-Report $probing).apiFailure
}
